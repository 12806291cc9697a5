defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: gibbs
  - _self_

_target_: dopatorch.agents.SuccessorTD
