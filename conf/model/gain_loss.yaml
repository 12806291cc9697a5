# One rate where δ > 0, and another where δ < 0.
gain_loss:
  agent:
    _target_: dopatorch.animals.fitting.variants.FallibleQLearning
  parameters:
    alpha_gain: {setting: alpha, bounds: [0, 1]}
    alpha_loss: {setting: alpha_loss, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
