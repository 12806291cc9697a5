_target_: dopatorch.envs.gradient_tasks.Reach
effort: 1.0 # the cost of a move, per squared length
limit: 2.0
