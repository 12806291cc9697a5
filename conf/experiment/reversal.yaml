# @package _global_
defaults:
  - override /env: reversal_bandit
  - override /agent: q_learning

description: Reversal learning, in which the better of two arms changes every 50 pulls.
seeds: 500
episodes: 200

grid:
  agent.alpha: [0.05, 0.2, 0.6]

measures:
  - basic.performance: {column: optimal}
objective: {measure: mean_optimal, direction: maximize}
figures:
  - curves.learning:
      x: Pull
      columns: {optimal: Share of optimal pulls}
      see: A higher rate follows a reversal sooner. The lowest is still on the old arm when that pays again.
  - finite.beside_optimal
