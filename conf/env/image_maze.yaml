_target_: dopatorch.envs.ImageMaze
