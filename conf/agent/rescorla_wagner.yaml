_target_: dopatorch.agents.RescorlaWagner
