# @package _global_
defaults:
  - override /env: gymnasium
  - override /agent: q_learning

description: Tabular Q-learning crosses the slippery ice of Gymnasium's FrozenLake-v1.
seeds: 10
episodes: 3000

tuned:
  env:
    gymnasium: {id: FrozenLake-v1}
  agent:
    q_learning:
      alpha: 0.1
      schedule: {kind: linear, end: 0.0, episodes: 3000}
      gamma: 0.99
      value: {initial: 1.0} # optimism makes it try every action
  policy:
    epsilon_greedy: {epsilon: 0.3}

figures:
  - curves.learning:
      columns: {return: Share of crossings that succeed}
      blocks: 60
      see: Exploration keeps this low. Q-learning learns the best policy without following it.
