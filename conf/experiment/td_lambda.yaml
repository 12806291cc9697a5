# @package _global_
defaults:
  - override /env: random_walk19
  - override /agent: td

description: TD(λ) on the 19-state walk, from one-step learning to Monte Carlo.
seeds: 100
episodes: 25

grid:
  agent.lam: [0.0, 0.4, 0.8, 0.95, 1.0]
tuned:
  agent:
    td: {alpha: 0.2, gamma: 1.0, trace: replacing}

measures: [finite.value_error]
objective: {measure: value_error, direction: minimize}
figures:
  - finite.value_error:
      see: A longer trace carries an outcome further back, and more noise with it.
  - finite.beside_optimal
