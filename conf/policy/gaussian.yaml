_target_: dopatorch.nn.Gaussian
