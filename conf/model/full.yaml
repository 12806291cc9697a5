# Q-learning with two rates, forgetting, side bias and perseveration.
full:
  agent:
    _target_: dopatorch.animals.fitting.variants.FallibleQLearning
    policy: {_target_: dopatorch.animals.fitting.variants.HabitualGibbs}
  parameters:
    alpha_gain: {setting: alpha, bounds: [0, 1]}
    alpha_loss: {setting: alpha_loss, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
    forgetting: {setting: forgetting, bounds: [0, 1]}
    bias: {setting: policy.bias, bounds: [-5, 5]}
    perseveration: {setting: policy.perseveration, bounds: [-5, 5]}
