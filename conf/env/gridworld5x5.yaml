_target_: dopatorch.envs.Gridworld5x5
