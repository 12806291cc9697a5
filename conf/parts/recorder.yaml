_target_: dopatorch.nn.Recorder
threshold: 0.25 # of the conditioned response
decay: 0.9
