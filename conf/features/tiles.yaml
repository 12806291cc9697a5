_target_: dopatorch.nn.Tiles
