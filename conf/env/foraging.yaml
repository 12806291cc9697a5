_target_: dopatorch.envs.Foraging
