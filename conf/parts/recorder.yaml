_target_: dopatorch.nn.Recorder
