_target_: dopatorch.envs.Reach
effort: 1.0 # the cost of a move, per squared length
limit: 2.0
