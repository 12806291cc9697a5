_target_: dopatorch.envs.Reach
