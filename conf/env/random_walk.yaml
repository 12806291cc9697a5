_target_: dopatorch.envs.RandomWalk
