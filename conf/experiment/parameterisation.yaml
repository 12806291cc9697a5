# @package _global_
defaults:
  - override /env: two_state
  - override /agent: natural_gradient
  - override /policy: logistic
  - override /features: lookup

description: Under new weights for one policy the natural path stays, and the ordinary one moves.
seeds: 50
episodes: 600
max_steps: 100

conditions:
  Natural, plain weights: [agent.metric.damping=0.001]
  Natural, rescaled weights: [agent.metric.damping=0.001, "features.rows=[[2.0,0.0],[0.0,0.4]]"]
  Ordinary, plain weights: [metric@agent.metric=identity]
  Ordinary, rescaled weights: [metric@agent.metric=identity, "features.rows=[[2.0,0.0],[0.0,0.4]]"]

tuned:
  env:
    two_state: {continuing: false}
  features:
    lookup:
      rows: [[1.0, 0.0], [0.0, 1.0]]
  agent:
    natural_gradient: {alpha: 0.02, gamma: 0.9, batch: 10, baseline: false}

figures: [gradients.paths]
