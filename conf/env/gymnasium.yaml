_target_: dopatorch.envs.Gymnasium
options: {} # for the environment, as in +env.options.is_slippery=false
