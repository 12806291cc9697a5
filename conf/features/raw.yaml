_target_: dopatorch.nn.Raw
