defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: epsilon_greedy
  - _self_

_target_: dopatorch.agents.GainNeed
