defaults:
  - /agent@learner: q_learning # another one: agent@agent.learner=sarsa
  - _self_

_target_: dopatorch.agents.Novelty
bonus: 0.1 # for a first visit
decay: 0.5 # per visit
kind: novelty # or shaping
places: null # features that say what counts as the same state
