defaults:
  - /parts/recorder@recorder
  - _self_

_target_: dopatorch.agents.AdaptiveGain
alpha: 0.01
adaptation: 0.01 # the rate at which the gain follows δ²
variance: 1.0 # assumed at first
