# @package _global_
defaults:
  - override /env: maze
  - override /agent: successor_td

description: The successor representation of a random walk, in an open room and in one that a wall divides.
seeds: 1
episodes: 200
max_steps: 5000

conditions:
  Open: []
  Divided:
    - >-
      env.text=["S.....#.....","......#.....","......#.....","......#.....",
      "......#.....","......#.....","............","............"]
tuned:
  env:
    maze:
      text: [S..........., ............, ............, ............, ............, ............, ............, ............]
      step_reward: 0.0
      continuing: true
  agent:
    successor_td:
      gamma: 0.9
      schedule: {kind: inverse, episodes: 5}

measures: [planning.successor_error]
objective: {measure: successor_error, ranked: false}
figures:
  - planning.successor_fields:
      fields: [17, 43, 77]
      see: A field stops at a wall. The patterns of a rectangular room are rectangular, and not hexagonal.
