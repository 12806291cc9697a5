defaults:
  - /parts/recorder@recorder
  - _self_

_target_: dopatorch.agents.RescorlaWagner
alpha: 0.1
