_target_: dopatorch.envs.WaterMaze
