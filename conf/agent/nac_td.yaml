defaults:
  - /parts/actor_and_critic@_here_
  - _self_

_target_: dopatorch.agents.NacTD
alpha_v: 0.03 # the critic's rate
alpha_w: 0.02 # that of the natural gradient's estimate
alpha_theta: 0.001 # the actor's
gamma: 0.99
lam: 0.0
joint: false # the critic, too, subtracts the fitted advantage from its error
discount_updates: false # weight step t by gamma^t
