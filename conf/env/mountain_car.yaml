_target_: dopatorch.envs.mountain_car.MountainCar
start: [-0.6, -0.4] # the range of first positions
