_target_: dopatorch.nn.SerialCompound
