# SARSA on the successor representation, with Gibbs choice, for walks whose rewards belong to states.
sr_sarsa:
  agent:
    _target_: dopatorch.agents.SrSarsa
    policy: {_target_: dopatorch.nn.Gibbs}
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    alpha_r: {setting: alpha_r, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
    gamma: {setting: gamma, bounds: [0, 1]}
