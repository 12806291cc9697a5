_target_: dopatorch.envs.FourRooms
veer: 0.0 # the probability that a move goes 90° astray
