defaults:
  - /parts/schedule@schedule
  - _self_

_target_: dopatorch.nn.Gaussian
sigma: 0.5
learn_sigma: false
