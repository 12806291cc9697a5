_target_: dopatorch.envs.CartPole
