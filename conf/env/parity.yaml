_target_: dopatorch.envs.Parity
bits: 2
