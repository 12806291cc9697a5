average_reward:
  agent:
    _target_: dopatorch.agents.AverageRewardNeuronalTD
    features: {_target_: dopatorch.nn.SerialCompound}
    lam: 0.9
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    eta: {setting: eta, bounds: [0, 0.1]}
    lam: {setting: lam, bounds: [0, 1]}
