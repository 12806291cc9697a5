# @package _global_
defaults:
  - override /env: maze
  - override /agent: dyna_q

description: A shortcut opens after 3,000 steps, and only a bonus for what has long been untried finds it.
seeds: 100
total_steps: 6000
max_steps: 100000

conditions:
  Dyna-Q: [agent.kappa=0.0]
  Dyna-Q+: [agent.kappa=0.001]
tuned:
  env:
    maze:
      text: ["........G", ".........", ".........", ".########", ".........", "...S....."]
      new_text: ["........G", ".........", ".........", ".#######.", ".........", "...S....."]
      change_at_step: 3000
      step_reward: 0.0
      goal_reward: 1.0
  agent:
    dyna_q: {alpha: 1.0, planning: 20}

measures: [planning.late_reward]
objective: {measure: late_reward, direction: maximize}
figures:
  - planning.cumulative_reward:
      see: Dyna-Q's model says that there is no shortcut, and nothing that it does shows otherwise.
