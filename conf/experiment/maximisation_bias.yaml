# @package _global_
defaults:
  - override /env: maximisation_bias
  - override /agent: q_learning

description: Q-learning is drawn to noisy rewards, and double Q-learning is not.
seeds: 2000

conditions:
  Q-learning: [agent=q_learning]
  Double Q-learning: [agent=double_q]
tuned:
  agent:
    action_value: {gamma: 1.0}

measures:
  - basic.performance: {column: left, last: 20}
objective: {measure: mean_left, direction: minimize}
figures:
  - curves.learning:
      columns: {left: Share that goes left}
      see: Left leads to many noisy arms, and the highest of many noisy estimates is too high.
  - finite.beside_optimal:
      see: One learner's value of the noisy arms, in state 1, is itself noisy. The bias shows in the mean above.
