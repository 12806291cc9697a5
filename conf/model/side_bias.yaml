# A fixed bonus, in log odds, for the last of the arms.
side_bias:
  agent:
    _target_: dopatorch.agents.QLearning
    policy: {_target_: dopatorch.animals.fitting.variants.HabitualGibbs}
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
    bias: {setting: policy.bias, bounds: [-5, 5]}
