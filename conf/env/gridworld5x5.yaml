_target_: dopatorch.envs.grids.Gridworld5x5
