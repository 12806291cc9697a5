_target_: dopatorch.nn.MLP
