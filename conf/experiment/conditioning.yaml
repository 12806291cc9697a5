# @package _global_
defaults:
  - /parts/four_models
  - override /env: conditioning
  - override /agent: neuronal_td
  - _self_

description: Eight phenomena of classical conditioning, in four models without time and three TD models.
seeds: 1 # nothing here is random
conditions:
  Kalman: [agent=kalman]
  Pearce-Hall: [agent=pearce_hall]
  Mackintosh: [agent=mackintosh]
grid:
  env.design:
    - "Acquisition: 200 A+; A?"
    - "200 A+; Extinction: 200 A-; A?"
    - "200 A+; Blocking: 200 AB+; B?"
    - "Overshadowing: 200 AB+; B?"
    - "Inhibition: 200 A+ / 200 AB-; B?"
    - "200 A+; Second order: 20 B(at=0, for=25) A-; B(at=0) -(at=25)?"
    - "200 AB+; Backward blocking: 200 A+; B?"
    - "Latent inhibition: 10 A-; 3 A+; A?"
    - "Its control: 3 A+; A?"

tuned:
  env:
    conditioning: {steps: 200, cue_at: 25, interval: 25}

measures: [conditioning.expectation]
objective: {measure: prediction, ranked: false}
figures:
  - conditioning.probes:
      see: In most models a blocked cue learns next to nothing, an overshadowed one half, and an inhibitor is below 0.
  - conditioning.courses:
      see: A dot that lies off its curve shows what B has learnt within the compound.
