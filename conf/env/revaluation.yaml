_target_: dopatorch.envs.Revaluation
