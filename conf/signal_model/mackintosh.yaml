mackintosh:
  agent:
    _target_: dopatorch.agents.Mackintosh
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    eta: {setting: eta, bounds: [0, 1]}
