# @package _global_
defaults:
  - override /env: maze
  - override /agent: q_learning

description: The goal moves after 100 episodes, and old values lead the agent astray.
seeds: 50
episodes: 300

conditions:
  Constant step size: [agent.visit_power=0.0]
  Falling step size: [agent.visit_power=0.7]
tuned:
  env:
    maze:
      text: ["......G", ".......", "...S...", ".......", "......."]
      step_reward: 0.0
      goal_reward: 1.0
      change_at: 100
      new_goal: [4, 0]
  agent:
    action_value: {alpha: 0.5, gamma: 0.9}

measures:
  - basic.performance: {column: steps}
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: What was learnt must be unlearnt, and the falling step size that convergence needs is slow to do it.
  - finite.beside_optimal:
      see: The goal was at the top right. The falling step size leaves stale values, which hide the new one.
