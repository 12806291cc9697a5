# @package _global_
defaults:
  - override /env: baird
  - override /agent: td
  - override /features: lookup

description: Baird's counterexample, in which off-policy TD with features diverges.
seeds: 20
episodes: 100

conditions:
  Off-policy: ["agent.target=[0,1]"]
  On-policy: [agent.target=null]
tuned:
  agent:
    td:
      alpha: 0.01
      gamma: 0.99
      odds: [6, 1]
      value: {_target_: dopatorch.nn.Preset, first: [1, 1, 1, 1, 1, 1, 10, 1]}
  features:
    lookup:
      rows:
        - [2, 0, 0, 0, 0, 0, 0, 1]
        - [0, 2, 0, 0, 0, 0, 0, 1]
        - [0, 0, 2, 0, 0, 0, 0, 1]
        - [0, 0, 0, 2, 0, 0, 0, 1]
        - [0, 0, 0, 0, 2, 0, 0, 1]
        - [0, 0, 0, 0, 0, 2, 0, 1]
        - [0, 0, 0, 0, 0, 0, 1, 2]

measures: [finite.value_error]
objective: {measure: value_error, direction: minimize}
figures:
  - weights.course:
      see: Every true value is 0. Features, bootstrapping and off-policy learning together can lead away from it.
  - finite.value_error:
      see: Off-policy it grows without bound, and on-policy it falls.
