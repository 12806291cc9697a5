# @package _global_
defaults:
  - override /env: water_maze
  - override /agent: actor_critic
  - override /features: place_cells

description: An actor-critic on place cells learns to swim to the Morris water maze's platform.
seeds: 100
episodes: 40

tuned:
  agent:
    actor_critic: {alpha: 0.02, beta: 0.3, gamma: 0.98}
  features:
    place_cells: {cells: 493, sigma: 22.627, amplitude: 1.0, output: rates} # a standard deviation of 16 cm
  policy:
    gibbs: {beta: 2.0}

measures: [navigation.latency]
objective: {measure: final_latency, direction: minimize}
figures:
  - curves.learning:
      x: Trial
      columns: {latency: Escape latency (s)}
      see: With the standard settings, latency rises after the first trial, and then falls over about 20.
  - navigation.paths: {trials: [1, 8, 16]}
  - navigation.values
  - navigation.place_fields
