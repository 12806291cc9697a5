_target_: dopatorch.envs.gradient_tasks.TwoState
continuing: true
