defaults:
  - /parts/schedule@schedule
  - _self_

_target_: dopatorch.nn.Logistic
beta: 1.0 # inverse temperature
