kalman:
  agent:
    _target_: dopatorch.agents.Kalman
  parameters:
    noise: {setting: noise, bounds: [0.01, 100]}
    drift: {setting: drift, bounds: [0, 1]}
