_target_: dopatorch.agents.DistributionalTD
