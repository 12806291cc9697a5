_target_: dopatorch.nn.network.MLP
hidden: [32]
activation: tanh # or relu, sigmoid
zero_output: false
optimiser: sgd # or adam
