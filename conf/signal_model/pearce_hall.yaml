pearce_hall:
  agent:
    _target_: dopatorch.agents.PearceHall
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    eta: {setting: eta, bounds: [0, 1]}
