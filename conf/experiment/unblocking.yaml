# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: basal_ganglia
  - override /features: serial_compound

description: Stimulating dopamine cells at the time of reward undoes blocking.
seeds: 1 # nothing here is random
conditions:
  No light: []
  Stimulated at reward: [agent.laser.at=reward, agent.laser.which=B, agent.laser.stimulation=1.0]
  Silenced at reward: [agent.laser.at=reward, agent.laser.which=B, agent.laser.silencing=1.0]
grid:
  env.design:
    - "500 A+; Blocking: 200 AB+; B?"
    - "Control: 200 AB+; B?"

measures: [conditioning.expectation]
objective: {measure: prediction}
figures:
  - conditioning.probes:
      see: B is blocked unless dopamine is stimulated, and with dopamine silenced it learns nothing.
  - conditioning.courses:
      see: The critic learns to expect the stimulation as it would a reward.
