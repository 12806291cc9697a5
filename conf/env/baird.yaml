_target_: dopatorch.envs.Baird
