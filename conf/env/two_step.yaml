_target_: dopatorch.envs.TwoStep
