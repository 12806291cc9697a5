# @package _global_
defaults:
  - override /env: arena
  - override /agent: actor_critic

description: One actor-critic learns the way to a hidden goal on each kind of spatial cell.
seeds: 50
episodes: 100

conditions:
  Place: [features=place_cells]
  Boundary vector: [features=boundary_cells]
  Grid: [features=grid_cells]
  Wide grid: [features=grid_cells, "features.spacings=[100,170,280]"]
  Head direction: [features=head_direction_cells]
  All four: [features=mixed_cells]
tuned:
  agent:
    actor_critic: {alpha: 0.08, beta: 0.3, gamma: 0.95}
  features:
    place_cells: &place {cells: 100, sigma: 18.0, amplitude: 1.0, output: rates, layout: even}
    mixed_cells: {place: *place}

measures: [navigation.convergence]
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      x: Trial
      columns: {steps: Steps to the goal}
      see: >-
        Cells that tell each place from every other lead to the goal. A grid that repeats within the arena
        also promises reward at false goals, and the heading alone says nothing of where the rat is.
  - navigation.values
