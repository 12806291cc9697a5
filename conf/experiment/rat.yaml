# @package _global_
defaults:
  - override /env: arena
  - override /agent: sarsa
  - override /features: place_cells
  - override /policy: straightening

description: A rat learns the way to a hidden goal by SARSA on spiking place cells.
seeds: 100
episodes: 300

tuned:
  agent:
    action_value:
      alpha: 0.7
      gamma: 0.7
      update: toward_target
      value: {normalise: true}
  features:
    table: {side: 6.0}

measures: [navigation.convergence]
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      x: Trial
      columns: {steps: Steps to the goal}
      see: Paths shorten as the rats learn. In the standard arena the shortest takes about 18 steps.
  - navigation.place_fields
  - navigation.paths
  - navigation.values
  - navigation.divergence
