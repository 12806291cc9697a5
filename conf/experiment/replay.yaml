# @package _global_
defaults:
  - override /env: dyna_maze
  - override /agent: gain_need
  - override /policy: gibbs

description: Replay by gain and need runs backward from a reward, and forward before a run.
seeds: 100
episodes: 50
max_steps: 100000

tuned:
  policy:
    gibbs: {beta: 5.0}

measures:
  - basic.performance: {column: steps}
  - planning.replay_links
objective: {measure: mean_steps, direction: minimize}
figures:
  - planning.replay_order:
      see: News spreads backward from where it was met. Without news, need leads along the way ahead.
