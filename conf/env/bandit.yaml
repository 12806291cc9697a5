_target_: dopatorch.envs.Bandit
