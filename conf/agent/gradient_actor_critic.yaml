defaults:
  - /parts/actor_and_critic@_here_
  - _self_

_target_: dopatorch.agents.GradientActorCritic
alpha: 0.1 # the critic's rate
beta: 0.1 # the actor's
gamma: 0.95
lam: 0.0
discount_updates: false # weight step t by gamma^t
