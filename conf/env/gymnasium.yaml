_target_: dopatorch.envs.gym.Gymnasium
id: CartPole-v1
options: {} # for the environment, as in +env.options.is_slippery=false
