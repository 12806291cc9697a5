# @package _global_
defaults:
  - override /env: cartpole
  - override /agent: ppo
  - override /features: raw

description: PPO learns to balance a pole on a cart.
seeds: 20
episodes: 400

tuned:
  agent:
    ppo:
      alpha: 0.01
      gamma: 0.98
      steps: 256
      schedule: {kind: linear, end: 0.0, episodes: 300} # so the last 100 episodes test a fixed policy
      actor: {zero_output: true}
  features:
    raw: {scale: [1.0, 1.0, 0.1, 0.5]} # about their sizes while the pole is upright

measures:
  - basic.performance: {last: 100}
figures:
  - curves.learning:
      columns: {return: Return}
      see: An episode stops at 500 steps, and the task counts as solved at a mean return of 475.
