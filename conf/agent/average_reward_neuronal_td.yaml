defaults:
  - /features@_global_.features: serial_compound
  - _self_

_target_: dopatorch.agents.AverageRewardNeuronalTD
