# @package _global_
defaults:
  - override /env: gymnasium
  - override /agent: dqn
  - override /features: raw

description: An MLP learns to balance the pole of Gymnasium's CartPole-v1.
seeds: 10
episodes: 300

tuned:
  agent:
    dqn:
      alpha: 0.01
      schedule: {kind: linear, end: 0.0, episodes: 200} # so the last 100 episodes test a fixed policy
      capacity: 50000
      batch: 64
      refresh: 100
      value: {hidden: [64], activation: relu}
  features:
    raw: {scale: [1.0, 1.0, 0.05, 0.5]} # about their sizes while the pole is upright
  policy:
    epsilon_greedy:
      epsilon: 0.3
      schedule: {kind: linear, end: 0.0, episodes: 200}

measures:
  - basic.performance: {last: 100}
figures:
  - curves.learning:
      columns: {return: Return}
      see: CartPole-v1 stops at 500 steps, and counts as solved at a mean return of 475. Learning ends at episode 200.
