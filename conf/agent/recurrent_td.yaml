defaults:
  - /features@_global_.features: gru
  - /policy@_global_.policy: gibbs
  - _self_

_target_: dopatorch.agents.RecurrentTD
