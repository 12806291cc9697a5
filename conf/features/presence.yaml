_target_: dopatorch.nn.Presence
