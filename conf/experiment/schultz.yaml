# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: neuronal_td

description: Dopamine as a TD error, with unpredicted, predicted and omitted reward.
seeds: 1 # nothing in the standard task is random
record: {seeds: all, episodes: all}

measures: [conditioning.errors]
objective: {measure: delta_cue}
figures:
  - dopamine.three_panels
  - dopamine.rasters
  - dopamine.over_trials
