# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: neuronal_td

description: Dopamine at a reward whose delay varies, when it is certain and when it may be left out.
seeds: 20
conditions:
  Belief states: [features=belief_state]
  Serial compound: [features=serial_compound]
grid:
  env.probability: [1.0, 0.9]

tuned:
  env:
    conditioning:
      design: 1600 A+(jitter=4, sd=2.5) ...
      steps: 15
      cue_at: 0
      interval: 10
      iti: 65

measures: [inference.delay_errors]
objective: {measure: late_error, ranked: false}
figures:
  - inference.delay_errors:
      see: With beliefs, a later reward surprises less if it is certain, and more if it may be left out.
