# @package _global_
defaults:
  - override /env: gymnasium
  - override /agent: dqn
  - override /features: raw

description: DQN on raw observations, a starting point for any task with discrete actions.
seeds: 3
episodes: 100

tuned:
  agent:
    dqn:
      alpha: 0.003
      value: {hidden: [64], activation: relu}

figures:
  - curves.learning:
      see: The return rises if these untuned settings suit the task.
