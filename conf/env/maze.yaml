_target_: dopatorch.envs.Maze
