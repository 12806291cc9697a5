# @package _global_
defaults:
  - override /env: maze
  - override /agent: sarsa

description: A reward placed at the goal, against one that the agent senses as a rising odour.
seeds: 50
episodes: 150

conditions:
  Placed at the goal: [env.goal_reward=1.0, env.scent=0.0]
  Sensed as an odour: [env.goal_reward=0.0, env.scent=1.0]
tuned:
  env:
    maze:
      text:
        - S..........
        - ...........
        - ...........
        - ....###....
        - ...........
        - ...........
        - ..........G
      step_reward: 0.0
  agent:
    action_value: {alpha: 0.3, gamma: 0.9}

measures:
  - basic.performance: {column: steps}
objective: {measure: mean_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: A sensor judges every step, and its designer need not know where the goal is.
  - finite.beside_optimal:
      see: The odour pays for each approach, so near the goal little is left to earn.
