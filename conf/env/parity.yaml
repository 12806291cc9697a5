_target_: dopatorch.envs.gradient_tasks.Parity
bits: 2
