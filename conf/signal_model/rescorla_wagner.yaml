rescorla_wagner:
  agent:
    _target_: dopatorch.agents.RescorlaWagner
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
