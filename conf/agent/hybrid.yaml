_target_: dopatorch.agents.Hybrid
