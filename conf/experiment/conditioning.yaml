# @package _global_
defaults:
  - /parts/four_models
  - override /env: conditioning
  - override /agent: neuronal_td
  - _self_

description: Six phenomena of classical conditioning, in Rescorla-Wagner and three TD models.
seeds: 1 # nothing here is random
grid:
  env.design:
    - "Acquisition: 200 A+; A?"
    - "200 A+; Extinction: 200 A-; A?"
    - "200 A+; Blocking: 200 AB+; B?"
    - "Overshadowing: 200 AB+; B?"
    - "Inhibition: 200 A+ / 200 AB-; B?"
    - "200 A+; Second order: 20 B(at=0, for=25) A-; B(at=0) -(at=25)?"

tuned:
  env:
    conditioning: {steps: 200, cue_at: 25, interval: 25}

measures: [conditioning.expectation]
objective: {measure: prediction, ranked: false}
figures:
  - conditioning.probes:
      see: A blocked cue learns next to nothing, an overshadowed one half, and an inhibitor is below 0.
  - conditioning.courses:
      see: A dot that lies off its curve shows what B has learnt within the compound.
