_target_: dopatorch.envs.Pairing
