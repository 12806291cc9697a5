filter: {_target_: dopatorch.nn.BandPass}
