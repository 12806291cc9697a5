defaults:
  - /parts/schedule@schedule
  - _self_

_target_: dopatorch.nn.distributions.Logistic
beta: 1.0 # inverse temperature
