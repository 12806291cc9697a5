# @package _global_
defaults:
  - override /env: maze
  - override /agent: q_learning

description: A maze from a text map, such as your own with env.file=maze.txt.
seeds: 20

tuned:
  agent:
    action_value: {alpha: 0.5, gamma: 1.0}

measures: [basic.performance, finite.greedy_return]
figures:
  - curves.learning:
      columns: {steps: Steps}
      scale: log
      see: Episodes shorten as the maze is learnt.
  - finite.beside_optimal
