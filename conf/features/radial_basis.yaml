_target_: dopatorch.nn.RadialBasis
