_target_: dopatorch.agents.Mackintosh
