_target_: dopatorch.envs.MountainCar
