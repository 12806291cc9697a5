defaults:
  - /parts/actor_and_critic@_here_
  - /parts/linear@drive
  - _self_

_target_: dopatorch.agents.Coagents
hidden: [8] # units in each layer
alpha: 0.1 # the critic's rate
beta: 0.003 # the actor's
beta_hidden: 0.3 # the hidden units'
gamma: 0.99
lam: 0.0
discount_updates: true # weight step t by gamma^t
