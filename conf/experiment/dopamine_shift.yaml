# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: neuronal_td

description: Does the dopamine response travel from the reward to the cue, or jump?
seeds: 1 # nothing here is random
record: {seeds: 1, episodes: all}
conditions:
  λ=0, α=0.1: [agent.lam=0, agent.alpha=0.1]
  λ=0.9, α=0.005: [agent.lam=0.9, agent.alpha=0.005]
  λ=0.9, α=0.1: [agent.lam=0.9, agent.alpha=0.1]

tuned:
  env:
    conditioning: {design: 1500 A+ ...}

measures: [conditioning.shift]
objective: {measure: overlap}
figures:
  - dopamine.over_trials: {scale: log}
  - dopamine.handover
