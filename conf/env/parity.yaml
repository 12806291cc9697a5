_target_: dopatorch.envs.Parity
