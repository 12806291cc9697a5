defaults:
  - /parts/action_value@_here_
  - _self_

_target_: dopatorch.agents.ExpectedSarsa
