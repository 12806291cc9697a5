# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: adaptive_gain

description: Rewards of different sizes, with and without a gain that adapts to their spread.
seeds: 20
conditions:
  Fixed gain: [agent=rescorla_wagner]
  Adaptive gain: [agent=adaptive_gain]
grid:
  env.size: [0.05, 0.15, 0.5]

tuned:
  agent:
    rescorla_wagner: {alpha: 0.01}
  env:
    conditioning: {design: 6000 A+ ..., steps: 3, cue_at: 1, interval: 1, probability: 0.5}

measures: [conditioning.steady]
objective: {measure: delta_rewarded}
figures:
  - conditioning.against:
      key: env.size
      x: Size of the reward
      measures: {delta_rewarded: Response to a reward, delta_omitted: Response to an omission}
      see: A gain that has adapted gives the same response to every size.
