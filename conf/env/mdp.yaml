_target_: dopatorch.envs.ArrayMDP
