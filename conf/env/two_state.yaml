_target_: dopatorch.envs.TwoState
continuing: true
