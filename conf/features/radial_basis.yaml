_target_: dopatorch.nn.RadialBasis
per_side: 8
sigma: null # in the task's units; null is half the spacing
