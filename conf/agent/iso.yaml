defaults:
  - /parts/correlator@_here_
  - _self_

_target_: dopatorch.agents.ISO
