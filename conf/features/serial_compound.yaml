_target_: dopatorch.nn.representations.SerialCompound
length: null # units per cue; null lasts a whole trial
