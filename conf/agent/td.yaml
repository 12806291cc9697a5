defaults:
  - /parts/prediction@_here_
  - _self_

_target_: dopatorch.agents.TD
alpha: 0.1
lam: 0.0
trace: accumulating # or replacing
target: null # the odds of another policy, to evaluate off-policy
