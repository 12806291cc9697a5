# @package _global_
defaults:
  - override /env: two_step
  - override /agent: hybrid

description: The two-step task, in which repeating a choice tells model-based from model-free learners.
seeds: 100

grid:
  agent.w: [0.0, 0.5, 1.0]

measures:
  - basic.performance
  - two_step.staying
objective: {measure: mean_return, direction: maximize, ranked: false}
figures:
  - two_step.staying:
      see: >-
        A model-free learner (w = 0) repeats what was rewarded. A model-based one (w = 1) does so after a common
        transition, and switches after a rare one.
