_target_: dopatorch.nn.SerialCompound
length: null # units per cue; null lasts a whole trial
