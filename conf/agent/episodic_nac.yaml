defaults:
  - /parts/least_squares@_here_
  - _self_

_target_: dopatorch.agents.EpisodicNac
alpha_theta: 30.0 # the actor's rate; so high that max_step mostly sets the pace
max_step: 0.25 # the greatest length of a change in the actor's weights
gamma: 0.999
batch: 10 # episodes per update
retain: 0.3 # the share of the evidence that outlives an update
