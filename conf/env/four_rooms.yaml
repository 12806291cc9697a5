_target_: dopatorch.envs.FourRooms
