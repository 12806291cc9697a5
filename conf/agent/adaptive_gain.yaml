_target_: dopatorch.agents.AdaptiveGain
