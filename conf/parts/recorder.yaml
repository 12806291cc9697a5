_target_: dopatorch.nn.instruments.Recorder
threshold: 0.25 # of the conditioned response
decay: 0.9
