_target_: dopatorch.nn.BoundaryCells
