_target_: dopatorch.envs.MountainCar
start: [-0.6, -0.4] # the range of first positions
