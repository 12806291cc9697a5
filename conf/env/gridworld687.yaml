_target_: dopatorch.envs.grids.Gridworld687
