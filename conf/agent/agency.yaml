defaults:
  - /policy@_global_.policy: gibbs
  - _self_

_target_: dopatorch.agents.Agency
