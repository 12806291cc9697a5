_target_: dopatorch.agents.ISO
