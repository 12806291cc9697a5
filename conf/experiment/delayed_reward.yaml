# @package _global_
defaults:
  - override /env: lattice
  - override /agent: sarsa

description: One reward at the end of a corridor, with and without eligibility traces.
seeds: 100
episodes: 60

grid:
  env.side: [10, 30]
  agent.lam: [0.0, 0.9]
tuned:
  env:
    lattice: {dimensions: 1}
  agent:
    action_value: {trace: replacing}

measures:
  - basic.performance: {column: steps}
objective: {measure: mean_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: Without a trace, news of the reward travels back one state per episode.
  - finite.beside_optimal:
      see: Without a trace the far states stay undervalued long after the policy is right.
