_target_: dopatorch.envs.Gymnasium
id: CartPole-v1
options: {} # for the environment, as in +env.options.is_slippery=false
