# @package _global_
defaults:
  - /parts/lesions
  - override /env: maze
  - override /agent: basal_ganglia
  - _self_

description: The basal ganglia's critic teaches a Gibbs actor a maze, intact and damaged.
seeds: 100
episodes: 300
max_steps: 500
dtype: float64 # room for the circuits that diverge

tuned:
  agent:
    basal_ganglia: {alpha: 0.2, beta: 1.0}
  env:
    maze: {step_reward: 0.0, goal_reward: 1.0}

measures:
  - basic.performance: {column: steps}
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps, terminated: Share that reach the goal}
      blocks: 60
      see: The actor learns only from the dopamine cells, so a fault in the critic shows in the path.
