_target_: dopatorch.envs.grids.Windy
