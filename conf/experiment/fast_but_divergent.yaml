# @package _global_
defaults:
  - rat
  - _self_

description: Place cells learn faster than a table, but a rat that runs straight can diverge.
conditions:
  Table: [features=table]
  Place cells: [features=place_cells]
grid:
  policy.mixing: [0.0, 0.45]

figures:
  - curves.learning:
      x: Trial
      columns: {steps: Steps to the goal}
      see: >-
        Overlapping fields spread what is learnt, and give up the table's guarantee.
        Mixing is the weight of the preference for running straight.
  - navigation.divergence
