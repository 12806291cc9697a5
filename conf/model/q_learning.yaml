# Q += α·(r − Q) for the chosen arm, from Q = 0, with Gibbs choice.
q_learning:
  agent:
    _target_: dopatorch.agents.QLearning
    policy: {_target_: dopatorch.nn.Gibbs}
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    beta: {setting: policy.beta, bounds: [0, 20]}
