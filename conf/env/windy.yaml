_target_: dopatorch.envs.Windy
