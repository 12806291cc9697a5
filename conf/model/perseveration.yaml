# A bonus, in log odds, for repeating the previous choice.
perseveration:
  agent:
    _target_: dopatorch.agents.QLearning
    policy: {_target_: dopatorch.animals.fitting.variants.HabitualGibbs}
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
    perseveration: {setting: policy.perseveration, bounds: [-5, 5]}
