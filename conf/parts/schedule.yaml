_target_: dopatorch.nn.Schedule
