defaults:
  - /features@_global_.features: serial_compound
  - /parts/linear@value
  - /parts/laser@laser
  - /parts/recorder@recorder
  - _self_

_target_: dopatorch.agents.NeuronalTD
alpha: 0.1
gamma: 0.98
lam: 0.0
floor: null # the least δ that the cells can signal
