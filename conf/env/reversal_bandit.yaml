_target_: dopatorch.envs.ReversalBandit
probabilities: [0.8, 0.2]
reverse_every: 50 # pulls
