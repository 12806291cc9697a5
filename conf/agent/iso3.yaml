defaults:
  - /parts/correlator@_here_
  - _self_

_target_: dopatorch.agents.ISO3
gate: # filters the relevance signal
  _target_: dopatorch.nn.BandPass
  a: 1.0
  b: 1.1
  sigma: 0.035
