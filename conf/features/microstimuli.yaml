_target_: dopatorch.nn.Microstimuli
