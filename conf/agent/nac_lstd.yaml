defaults:
  - /parts/least_squares@_here_
  - _self_

_target_: dopatorch.agents.NacLSTD
alpha_theta: 1.0 # the actor's rate
max_step: 0.5 # the greatest length of a change in the actor's weights
gamma: 0.99
lam: 0.7
batch: 1 # episodes per update
retain: 0.9 # the share of the evidence that outlives an update
discount_updates: false # weight step t by gamma^t
