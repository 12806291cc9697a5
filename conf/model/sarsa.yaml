# SARSA(λ) with Gibbs choice, for trials of several steps.
sarsa:
  agent:
    _target_: dopatorch.agents.Sarsa
    policy: {_target_: dopatorch.nn.Gibbs}
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
    gamma: {setting: gamma, bounds: [0, 1]}
    lam: {setting: lam, bounds: [0, 1]}
