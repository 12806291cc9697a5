_target_: dopatorch.envs.VariableDelay
