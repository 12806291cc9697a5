# @package _global_
defaults:
  - override /env: variable_delay
  - override /agent: recurrent_td
  - override /features: gru

description: A GRU critic that sees only cues and rewards comes to have the TD errors of an ideal observer.
seeds: 8
episodes: 20000

grid:
  env.probability: [1.0, 0.9]
tuned:
  features:
    gru: {hidden: 32}
  agent:
    recurrent_td:
      alpha: 0.002
      clip_norm: 10.0 # far lower would discount the episodes with large errors, and so bias V
      gamma: 0.98
      schedule: {kind: linear, end: 0.0, episodes: 20000}

measures: [memory.reward_errors]
objective: {measure: belief_gap, direction: minimize, ranked: false}
figures:
  - memory.reward_errors:
      see: If reward is certain, a later one surprises less. If it may be left out, a late one surprises most.
