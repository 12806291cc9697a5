_target_: dopatorch.agents.Kalman
