_target_: dopatorch.nn.Presence
salience: 0.2
