sensory_feedback:
  agent:
    _target_: dopatorch.agents.SensoryFeedback
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    gamma: {setting: gamma, bounds: [0.5, 1]}
    before: {setting: before, bounds: [0.1, 10]}
