_target_: dopatorch.agents.SensoryFeedback
