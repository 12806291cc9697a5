# @package _global_
defaults:
  - override /env: light_box
  - override /agent: basal_ganglia

description: With no reward at all, stimulating dopamine cells reinforces the action before it.
seeds: 100
episodes: 40
grid:
  agent.laser.stimulation: [0.5, 0.0, -0.5]

tuned:
  agent:
    basal_ganglia:
      laser: {at: action, which: 0, first: 10}

measures:
  - basic.performance: {column: presses}
objective: {measure: final_presses}
figures:
  - curves.learning:
      x: Block of ten steps
      columns: {presses: Share of action 0}
      see: Once the laser is on, after block 10, a burst makes its action more frequent, and a pause makes it rarer.
