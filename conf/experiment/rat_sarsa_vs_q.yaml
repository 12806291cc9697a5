# @package _global_
defaults:
  - rat
  - _self_

description: SARSA against Q-learning on place cells, with and without straight runs.
conditions:
  SARSA: [agent=sarsa]
  Q-learning: [agent=q_learning]
grid:
  policy.mixing: [0.0, 0.45]

figures:
  - curves.learning:
      x: Trial
      columns: {steps: Steps to the goal}
      see: >-
        A curve that rises again has runs that diverge.
        Mixing is the weight of the preference for running straight.
  - navigation.divergence
