# @package _global_
defaults:
  - override /env: arena
  - override /agent: dqn
  - override /features: place_cells

description: The rat with an MLP on its place cells, with and without replay, beside a linear Q.
seeds: 20
episodes: 200

conditions:
  Linear, online: [agent=q_learning]
  MLP, online: [agent=dqn, agent.batch=1, agent.refresh=1]
  MLP with replay: [agent=dqn]

tuned:
  agent:
    q_learning: {alpha: 0.5, gamma: 0.9, value: {normalise: true}}
    dqn:
      alpha: 0.002
      gamma: 0.9
      batch: 16
      capacity: 5000
      value: {hidden: [16], zero_output: true}
  features:
    place_cells: {cells: 100, sigma: 15.0, amplitude: 1.0, output: rates, layout: even}
  policy:
    epsilon_greedy:
      epsilon: 1.0
      schedule: {kind: linear, end: 0.1, episodes: 60}

measures:
  - basic.performance: {column: steps}
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      x: Trial
      columns: {steps: Steps to the goal}
      see: Without replay the MLP learns late and relapses. The shortest path takes about 18 steps.
  - navigation.values
