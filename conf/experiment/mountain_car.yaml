# @package _global_
defaults:
  - override /env: mountain_car
  - override /agent: sarsa
  - override /features: tiles

description: SARSA with tile coding drives a weak car out of a valley.
seeds: 20
episodes: 500

tuned:
  agent:
    action_value: {alpha: 0.0625, gamma: 1.0}
  policy:
    epsilon_greedy: {epsilon: 0.0} # values that start too high are enough to explore

measures:
  - basic.performance: {column: steps, last: 100}
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: The steps fall as the car learns to back away from the goal first, and so gain speed.
