defaults:
  - /parts/prediction@_here_
  - _self_

_target_: dopatorch.agents.MonteCarlo
alpha: 0.01
visits: every # or first
