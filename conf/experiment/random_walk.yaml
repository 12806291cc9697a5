# @package _global_
defaults:
  - override /env: random_walk
  - override /agent: td

description: TD(0) against Monte Carlo, predicting where a random walk ends.
seeds: 100
episodes: 100

conditions:
  TD(0): [agent=td]
  Monte Carlo: [agent=monte_carlo]
tuned:
  agent:
    prediction: {gamma: 1.0, value: {initial: 0.5}}
    td: {alpha: 0.05}
    monte_carlo: {alpha: 0.03}

measures: [finite.value_error]
objective: {measure: value_error, direction: minimize}
figures:
  - finite.value_error:
      see: TD learns from its own next estimate, which is less noisy than a whole return.
  - finite.beside_optimal
