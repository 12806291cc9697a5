_target_: dopatorch.envs.Bandit
arms: 10 # with means drawn from N(0, 1), unless one of the next two is given
probabilities: null # of arms that pay 1 or 0
means: null # of Gaussian arms
noise: 1.0 # a Gaussian arm's standard deviation
drift: 0.0 # that of each mean's random walk
reverse_every: null # pulls
