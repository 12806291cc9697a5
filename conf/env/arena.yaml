_target_: dopatorch.envs.Arena
size: [150.0, 150.0] # cm
start: [75.0, 15.0]
goal: [[67.5, 120.0], [82.5, 135.0]] # opposite corners
step_length: [4.5, 7.5]
reward: 1.0
