_target_: dopatorch.agents.ICO
