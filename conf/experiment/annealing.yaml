# @package _global_
defaults:
  - override /env: bandit
  - override /agent: q_learning

description: Exploration against exploitation on ten arms, with a fixed and an annealed ε.
seeds: 1000

conditions:
  Greedy: [policy.epsilon=0.0]
  ε = 0.1: [policy.epsilon=0.1]
  ε annealed from 1: [policy.epsilon=1.0, policy.schedule.kind=exponential]
tuned:
  agent:
    action_value: {alpha: 1.0, visit_power: 1.0}

measures:
  - basic.performance
  - basic.performance: {column: optimal}
figures:
  - curves.learning:
      x: Pull
      blocks: 200
      columns: {return: Reward, optimal: Share of optimal pulls}
      see: Without exploration a learner keeps the first arm that pays. With a fixed ε it never stops paying to look.
  - finite.beside_optimal
