# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: neuronal_td

description: Dopamine responses to a cue that is rewarded only some of the time.
seeds: 20
record: {seeds: 1, episodes: all}
conditions:
  Slow learning: [agent.alpha=0.02, agent.lam=0.9, agent.gamma=0.98]
  Fast learning: [agent.alpha=0.8, agent.lam=0, agent.gamma=1]
grid:
  env.probability: [0.0, 0.25, 0.5, 0.75, 1.0]

tuned:
  env:
    conditioning: {design: 3000 A+ ...}

measures: [conditioning.steady]
objective: {measure: delta_cue, ranked: false}
figures:
  - conditioning.against:
      key: env.probability
      x: Probability of reward
      measures: {delta_cue: δ at the cue, delta_rewarded: δ at a reward, delta_omitted: δ at an omission}
      see: >-
        A TD error grows with the probability at the cue, and falls with it at the outcome.
        The two learners differ at the cue because only the slow one discounts.
  - dopamine.ramp
