defaults:
  - /parts/recorder@recorder
  - _self_

_target_: dopatorch.agents.rescorla_wagner.RescorlaWagner
alpha: 0.1
