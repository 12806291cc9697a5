# @package _global_
defaults:
  - override /env: maze
  - override /agent: sarsa

description: A table of 100 states against 17 overlapping features.
seeds: 50
episodes: 200

conditions:
  100 states: [features=table]
  17 features: [features=coarse]
tuned:
  env:
    maze:
      text:
        - S.........
        - ..........
        - ..........
        - ..........
        - ..........
        - ..........
        - ..........
        - ..........
        - ..........
        - .........G
      step_reward: 0.0
      goal_reward: 1.0
  agent:
    action_value:
      alpha: 0.1
      gamma: 0.9
      update: toward_target
      value: {normalise: true}
  features:
    coarse: {per_side: 4, radius: 2.5, extra: [[4.5, 4.5]]}

measures:
  - basic.performance: {column: steps, last: 50}
objective: {measure: mean_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: A wide feature carries what one step teaches to many states at once.
  - finite.beside_optimal:
      see: The table knows only the cells that it has walked, and the features cover the whole floor.
