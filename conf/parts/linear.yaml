_target_: dopatorch.nn.Linear
initial: 0.0
normalise: false
