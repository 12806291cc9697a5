_target_: dopatorch.envs.Conditioning
