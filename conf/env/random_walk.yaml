_target_: dopatorch.envs.RandomWalk
states: 5
left: 0.0 # what that exit pays
right: 1.0
