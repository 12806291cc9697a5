# @package _global_
defaults:
  - override /env: gridworld687
  - override /agent: nac_td

description: How NAC-TD depends on its three step sizes, as one grid on the 687-Gridworld.
seeds: 10
episodes: 200
max_steps: 200

grid:
  agent.alpha_v: {log: [0.003, 1.0], n: 6}
  agent.alpha_w: {log: [0.003, 1.0], n: 6}
  agent.alpha_theta: {log: [0.0001, 1.0], n: 9}

tuned:
  agent:
    nac_td: {gamma: 0.9}

measures: [gradients.exact_value]
objective: {measure: exact_value, direction: maximize}
figures: []
