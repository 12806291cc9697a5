_target_: dopatorch.nn.GRU
