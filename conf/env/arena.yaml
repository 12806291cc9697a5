_target_: dopatorch.envs.Arena
