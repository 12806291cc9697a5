_target_: dopatorch.nn.representations.Presence
salience: 0.2
