defaults:
  - /parts/recorder@recorder
  - _self_

_target_: dopatorch.agents.DistributionalTD
alpha: 0.02
taus: [0.1, 0.25, 0.5, 0.75, 0.9] # one per channel
