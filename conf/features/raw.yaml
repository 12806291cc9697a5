_target_: dopatorch.nn.Raw
centre: 0.0 # one number, or one for each dimension
scale: 1.0
