_target_: dopatorch.envs.MaximisationBias
arms: 10
mean: -0.1
noise: 1.0
