_target_: dopatorch.nn.BlurredCompound
