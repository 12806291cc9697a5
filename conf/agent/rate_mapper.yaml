defaults:
  - /features@_global_.features: grid_cells
  - _self_

_target_: dopatorch.agents.RateMapper
