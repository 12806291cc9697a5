defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: gibbs
  - /metric@metric: fisher # metric@agent.metric=identity picks another
  - _self_

_target_: dopatorch.agents.NaturalPolicyGradient
