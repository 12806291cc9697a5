# @package _global_
defaults:
  - override /env: conditioning
  - override /agent: sensory_feedback

description: Dopamine ramps toward a reward if feedback keeps narrowing the animal's doubt about its place.
seeds: 1 # nothing here is random
conditions:
  Feedback: []
  No doubt: [agent.before=0.1]
  No correction: [agent.corrected=false]

tuned:
  env:
    conditioning: {design: 2000 A+ ..., steps: 50, cue_at: 0, interval: 49}

measures: [conditioning.shift]
objective: {measure: delta_cue, ranked: false}
figures:
  - inference.approach:
      see: Only with a doubt that feedback corrects does δ follow v up. The last jump in v comes from foreseeing places beyond the end of the track.
