_target_: dopatorch.envs.MaximisationBias
