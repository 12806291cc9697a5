# SARSA(λ) on the reward plus a bonus for entering a state, which fades with each visit.
# With no rewards only bonus × beta matters, so fix one of them.
novelty:
  agent:
    _target_: dopatorch.agents.Novelty
    learner:
      _target_: dopatorch.agents.Sarsa
      policy: {_target_: dopatorch.nn.Gibbs}
  parameters:
    alpha: {setting: learner.alpha, bounds: [0, 1]}
    beta: {setting: learner.policy.beta, bounds: [0, 20]}
    gamma: {setting: learner.gamma, bounds: [0, 1]}
    lam: {setting: learner.lam, bounds: [0, 1]}
    bonus: {setting: bonus, bounds: [-5, 5]}
    decay: {setting: decay, bounds: [0, 1]}
