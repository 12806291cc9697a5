_target_: dopatorch.agents.Hebb
