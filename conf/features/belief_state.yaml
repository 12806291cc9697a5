_target_: dopatorch.nn.BeliefState
