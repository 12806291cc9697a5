_target_: dopatorch.nn.Straightening
