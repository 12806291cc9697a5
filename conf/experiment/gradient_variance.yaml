# @package _global_
defaults:
  - override /env: corridor
  - override /agent: reinforce
  - override /policy: logistic

description: Three estimates of one policy gradient agree on average, and differ in their noise.
seeds: 5000
episodes: 20
max_steps: 300

conditions:
  Return G: [agent.baseline=false]
  G − V(s): [agent.baseline=true]
  TD error δ: [agent=gradient_actor_critic]

tuned:
  env:
    corridor: {aliased: false} # the critic must see the true state
  agent:
    reinforce:
      alpha: 1.0
      alpha_v: 0.0
      gamma: 1.0
      actor: &even {_target_: dopatorch.nn.Restrained, frozen: true}
      value: &exact {_target_: dopatorch.nn.Preset, first: [-12.0, -10.0, -6.0, 0.0]}
    gradient_actor_critic: {alpha: 0.0, beta: 1.0, gamma: 1.0, actor: *even, value: *exact}

measures: [gradients.estimates]
objective: {measure: variance, direction: minimize}
figures: [gradients.estimates]
