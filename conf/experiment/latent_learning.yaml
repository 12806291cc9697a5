# @package _global_
defaults:
  - override /env: dyna_maze
  - override /agent: model_based

description: The goal pays nothing for ten episodes. A planner that has merely wandered then runs straight to it.
seeds: 100
episodes: 20
max_steps: 100000

conditions:
  Planner, always paid: [agent=model_based, env.change_at=0]
  Planner, paid from 11: [agent=model_based, env.change_at=10]
  Q-learning, paid from 11: [agent=q_learning, env.change_at=10]
tuned:
  env:
    dyna_maze: {goal_reward: 0.0, change_at: 10, new_goal_reward: 1.0}
  agent:
    action_value: {alpha: 1.0}
  policy:
    epsilon_greedy: {epsilon: 0.0}

measures:
  - basic.performance: {column: steps, last: 9}
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: One reward shows what the unpaid episodes taught. Q-learning has kept nothing from them.
