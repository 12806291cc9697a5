# @package _global_
defaults:
  - /parts/four_models
  - override /env: conditioning
  - override /agent: neuronal_td
  - _self_

description: How the interval from cue to reward shapes the conditioned response.
seeds: 1 # nothing here is random
grid:
  env.interval: [0, 5, 10, 25, 50, 100]

tuned:
  env:
    conditioning: {design: "200 A+; A?", steps: 300, cue_at: 50}

measures: [conditioning.expectation]
objective: {measure: response, ranked: false}
figures:
  - conditioning.against:
      key: env.interval
      x: Interval from cue to reward (steps)
      measures: {response: Peak conditioned response}
      see: Animals respond most at intermediate intervals; look for that inverted U.
