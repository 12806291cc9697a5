_target_: dopatorch.envs.chains.RandomWalk19
