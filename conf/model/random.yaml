# Every option on offer is equally likely. In a maze it is a random walk.
random:
  agent:
    _target_: dopatorch.agents.QLearning
    policy: {_target_: dopatorch.nn.Gibbs, beta: 0.0}
    alpha: 0.0
  parameters: {}
