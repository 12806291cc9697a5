defaults:
  - /agent@learner: q_learning # another one: agent@agent.learner=sarsa
  - _self_

_target_: dopatorch.agents.Novelty
