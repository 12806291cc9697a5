_target_: dopatorch.envs.Cliff
