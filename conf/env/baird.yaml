_target_: dopatorch.envs.chains.Baird
