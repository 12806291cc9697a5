_target_: dopatorch.envs.Corridor
