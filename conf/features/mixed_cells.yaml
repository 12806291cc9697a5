# All four kinds. features.head=null leaves one out.
_target_: dopatorch.nn.MixedCells
place: {_target_: dopatorch.nn.PlaceCells}
grid: {_target_: dopatorch.nn.GridCells}
boundary: {_target_: dopatorch.nn.BoundaryCells}
head: {_target_: dopatorch.nn.HeadDirectionCells}
