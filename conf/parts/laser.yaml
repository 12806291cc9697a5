_target_: dopatorch.nn.Laser
