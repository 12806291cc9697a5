# @package _global_
defaults:
  - override /env: reflex
  - override /agent: ico

description: A learnt anticipation silences a reflex, and so brings its own learning to an end.
seeds: 1 # nothing here is random
episodes: 60

conditions:
  ICO: [agent=ico]
  ISO: [agent=iso]

tuned:
  agent:
    correlation:
      mu: 1.0
      reflex: 0.5
      filter: {_target_: dopatorch.nn.Cascade, rate: 0.2}

measures:
  - basic.performance: {column: energy, last: 1}
  - basic.performance: {column: w_1, last: 1}
objective: {measure: final_energy, direction: minimize}
figures:
  - curves.learning:
      x: Trial
      columns: {w_1: Predictive weight w₁, energy: Reflex input Σx₀²}
      see: With the standard timing, w₁ = 1 cancels the disturbance, and with x₀ silent ICO stops learning.
  - hebbian.loop
