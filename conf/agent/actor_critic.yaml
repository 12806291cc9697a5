defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: gibbs
  - /parts/linear@value
  - /parts/linear@actor
  - _self_

_target_: dopatorch.agents.ActorCritic
alpha: 0.1 # the critic's rate
beta: 0.1 # the actor's
gamma: 0.95
lam: 0.0
trace: accumulating # or replacing
