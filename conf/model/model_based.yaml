# Value iteration on a learnt model after each trial, with Gibbs choice.
model_based:
  agent:
    _target_: dopatorch.agents.ModelBased
    policy: {_target_: dopatorch.nn.Gibbs}
    tolerance: 1.0e-14 # or the likelihood's derivatives would be rough
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
    gamma: {setting: gamma, bounds: [0, 1]}
