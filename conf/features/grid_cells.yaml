_target_: dopatorch.nn.GridCells
