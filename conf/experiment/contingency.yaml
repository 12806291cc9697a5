# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: neuronal_td

description: Rewards that come without the cue lower dopamine at the cue, unless another cue announces them.
seeds: 20
episodes: 3000
conditions:
  Conditioning: ['env.design="1000 A+; 2000 A+ ..."']
  Degraded: ['env.design="1000 A+; 2000 A+(background=0.0075) ..."']
  Cued reward: ['env.design="1000 A+; 1000 A+(iti=50), 1000 B+(iti=50) ..."']

tuned:
  env:
    conditioning: {steps: 11, cue_at: 0, interval: 10, probability: 0.75, iti: 100, context: box}
  agent:
    neuronal_td: {alpha: 0.03, gamma: 0.9}
  features:
    serial_compound: {length: 10}

measures: [inference.degradation]
objective: {measure: delta_cue, ranked: false}
figures:
  - inference.degradation:
      see: TD tells free rewards from cued ones, through the value of the context. These contingencies do not.
