_target_: dopatorch.envs.TwoState
