# @package _global_
defaults:
  - override /env: pairing
  - override /agent: iso

description: One pairing of two pulses. Differential Hebbian learning has the window of STDP.
seeds: 1 # nothing here is random
episodes: 1

conditions:
  Hebb: [agent=hebb]
  ISO: [agent=iso]
grid:
  env.interval: {linear: [-20, 20], n: 41, integer: true}

measures:
  - basic.performance: {column: w_1, last: 1}
objective: {measure: final_w_1, direction: maximize, ranked: false}
figures: [hebbian.window]
