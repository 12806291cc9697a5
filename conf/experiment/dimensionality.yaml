# @package _global_
defaults:
  - override /env: lattice
  - override /agent: sarsa

description: The curse of dimensionality, as a table crosses a lattice of five states a side.
seeds: 50
episodes: 300

grid:
  env.dimensions: [1, 2, 3, 4, 5]
tuned:
  agent:
    action_value: {alpha: 0.5}

measures:
  - basic.performance: {column: steps}
objective: {measure: mean_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: Each dimension adds the same few steps to the best path, but multiplies the states to learn about.
  - finite.beside_optimal:
      see: In many dimensions most states keep the value 0 that they started with.
