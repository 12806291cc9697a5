defaults:
  - /parts/actor_and_critic@_here_
  - /metric@metric: fisher # metric@agent.metric=identity picks another
  - _self_

_target_: dopatorch.agents.NaturalPolicyGradient
alpha: 0.1 # the actor's rate
alpha_v: 0.05 # the baseline's
gamma: 0.99
baseline: true
batch: 5 # episodes per update
max_step: null # the greatest length of a change in the actor's weights
discount_updates: true # weight step t by gamma^t
