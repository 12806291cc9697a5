_target_: dopatorch.nn.PlaceCells
