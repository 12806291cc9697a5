_target_: dopatorch.envs.ReflexLoop
