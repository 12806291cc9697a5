_target_: dopatorch.nn.Lookup
