# @package _global_
defaults:
  - override /env: foraging
  - override /agent: rate_mapper

description: A rat roams a box for twenty minutes, while four kinds of spatial cell are mapped.
seeds: 20

conditions:
  Grid: [features=grid_cells]
  Boundary vector: [features=boundary_cells]
  Head direction: [features=head_direction_cells]
  Place: [features=place_cells]
tuned:
  env:
    foraging: {duration: 1200.0}
  features:
    grid_cells: {cells: 12}
    boundary_cells: {distances: [5.0, 20.0, 40.0], bearings: 4}
    place_cells: {cells: 12, sigma: 15.0, amplitude: 1.0, output: rates}

measures: [cells.tuning]
objective: {measure: gridness, ranked: false}
figures: [cells.rate_maps]
