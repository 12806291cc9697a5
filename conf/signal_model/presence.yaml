presence:
  agent:
    _target_: dopatorch.agents.NeuronalTD
    features: {_target_: dopatorch.nn.Presence}
    lam: 0.9
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    gamma: {setting: gamma, bounds: [0.5, 1]}
    lam: {setting: lam, bounds: [0, 1]}
