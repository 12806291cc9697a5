# @package _global_
defaults:
  - override /env: maze
  - override /agent: novelty

description: A bonus for new places can hasten the way to a goal, or distract from it.
seeds: 100
episodes: 100
conditions:
  No bonus: [agent.bonus=0]
  Fades quickly: [agent.decay=0.5]
  Fades slowly: [agent.decay=0.995]
  Fades slowly, as shaping: [agent.decay=0.995, agent.kind=shaping]

tuned:
  agent:
    action_value: {alpha: 0.5}
  env:
    maze: {step_reward: 0.0, goal_reward: 1.0}

measures:
  - basic.performance: {column: steps}
objective: {measure: mean_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal, bonus: Bonus per episode}
      scale: symlog
      see: A novelty bonus is a reward, for which the agent may linger. A shaping bonus takes back on leaving what it gave on arrival.
