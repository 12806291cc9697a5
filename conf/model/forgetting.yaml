# The values of the arms that were not chosen fade toward 0.
forgetting:
  agent:
    _target_: dopatorch.animals.fitting.variants.FallibleQLearning
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
    forgetting: {setting: forgetting, bounds: [0, 1]}
