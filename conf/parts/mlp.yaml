_target_: dopatorch.nn.MLP
hidden: [32]
activation: tanh # or relu, sigmoid
zero_output: false
optimiser: sgd # or adam
