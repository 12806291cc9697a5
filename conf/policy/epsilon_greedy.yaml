_target_: dopatorch.nn.EpsilonGreedy
