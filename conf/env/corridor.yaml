_target_: dopatorch.envs.Corridor
aliased: true # all states look the same
