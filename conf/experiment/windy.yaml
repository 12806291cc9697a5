# @package _global_
defaults:
  - override /env: windy
  - override /agent: sarsa

description: SARSA crosses the windy gridworld.
seeds: 100
episodes: 170

tuned:
  agent:
    action_value: {alpha: 0.5, gamma: 1.0}

measures:
  - basic.performance: {column: steps}
objective: {measure: mean_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: The shortest path through the wind takes 15 steps.
  - finite.beside_optimal:
      see: The wind blows upward in columns 3 to 8, so the best path overshoots the goal and comes back.
