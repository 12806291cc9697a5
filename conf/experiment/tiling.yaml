# @package _global_
defaults:
  - override /env: mountain_car
  - override /agent: sarsa

description: The choice of tiling on mountain car, from too coarse to too fine.
seeds: 20
episodes: 500

conditions:
  One grid, 4×4: [features=table, features.bins=4, agent.alpha=0.5]
  One grid, 16×16: [features=table, features.bins=16, agent.alpha=0.5]
  One grid, 64×64: [features=table, features.bins=64, agent.alpha=0.5]
  Eight grids, 8×8: [features=tiles, agent.alpha=0.0625]
tuned:
  agent:
    action_value: {gamma: 1.0}
  policy:
    epsilon_greedy: {epsilon: 0.0}

measures:
  - basic.performance: {column: steps, last: 100}
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      blocks: 100
      see: Coarse tiles cannot tell states apart, and fine ones share nothing. Overlapping grids avoid both faults.
