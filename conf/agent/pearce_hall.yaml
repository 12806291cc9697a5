_target_: dopatorch.agents.PearceHall
