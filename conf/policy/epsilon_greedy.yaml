defaults:
  - /parts/schedule@schedule
  - _self_

_target_: dopatorch.nn.EpsilonGreedy
epsilon: 0.1
