defaults:
  - /parts/actor_and_critic@_here_
  - _self_

_target_: dopatorch.agents.Reinforce
alpha: 0.01 # the actor's rate
alpha_v: 0.05 # the baseline's
gamma: 0.99
baseline: true
batch: 1 # episodes per update
discount_updates: true # weight step t by gamma^t
