_target_: dopatorch.envs.Gridworld687
