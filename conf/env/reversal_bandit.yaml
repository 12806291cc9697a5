_target_: dopatorch.envs.ReversalBandit
