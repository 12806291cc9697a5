_target_: dopatorch.envs.gradient_tasks.Corridor
aliased: true # all states look the same
