_target_: dopatorch.nn.HeadDirectionCells
