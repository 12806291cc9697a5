defaults:
  - output
  - _self_
  - env: cliff
  - agent: sarsa # brings its own features and policy
  - callbacks: null
  - logger: null
  - experiment: rat
  - override hydra/launcher: together

_defaults_: dopatorch.training.settings.Settings # seed, max_steps, dtype, device, engine, threads, …
seeds: 20 # how many, counting up; each grid point uses the same ones
episodes: null # null lets the task decide
grid: {}
callbacks: null # Lightning's, by name
logger: null
record: # whose steps go into trace.parquet
  seeds: 1 # of each grid point, or all
  episodes: doubling # or all, or a list in which -1 is the last
resume: null # a run's directory, or auto to continue the same run if the output directory holds it
trust: false # whether resume may import the user's own classes that a stored run names
# On the command line only, allow_changes=true resumes although the user's code or files have changed.

# For experiments to set
description: ""
conditions: null
tuned: null
measures: [basic.performance]
figures: [curves.learning, finite.beside_optimal]
objective:
  measure: final_return
  direction: maximize
  ranked: true # false where the experiment's own grid has no best setting
