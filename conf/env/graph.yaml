_target_: dopatorch.envs.Graph
