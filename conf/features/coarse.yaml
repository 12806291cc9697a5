_target_: dopatorch.nn.Coarse
