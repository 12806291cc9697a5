defaults:
  - /parts/schedule@schedule
  - _self_

_target_: dopatorch.nn.Straightening
epsilon: 0.2
mixing: 0.0 # the weight of the preference for running straight, once values are learnt
turns: [0.5, 0.156, 0.063, 0.031, 0.0] # from straight on to turning back
heading: 90.0 # degrees anticlockwise from east
