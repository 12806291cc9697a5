# Dyna-Q with Gibbs choice. Its likelihood is that of one fixed series of replayed steps.
dyna_q:
  agent:
    _target_: dopatorch.agents.DynaQ
    policy: {_target_: dopatorch.nn.Gibbs}
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
    gamma: {setting: gamma, bounds: [0, 1]}
