_target_: dopatorch.envs.Lattice
dimensions: 2
side: 5
step_reward: 0.0
goal_reward: 1.0
