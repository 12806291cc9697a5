# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: distributional_td

description: Optimistic and pessimistic dopamine cells learn the distribution of reward.
seeds: 20

tuned:
  env:
    conditioning:
      design: 3000 A+(size=0.1|0.3|1.2|2.5|5|10|20) ...
      steps: 3
      cue_at: 1
      interval: 1

measures: [conditioning.reversal_points]
figures: [conditioning.expectiles]
