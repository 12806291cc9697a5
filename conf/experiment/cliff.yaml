# @package _global_
defaults:
  - override /env: cliff
  - override /agent: q_learning

description: Cliff walking, where the shortest path is the most dangerous one to explore from.
seeds: 100
episodes: 500

tuned:
  agent:
    action_value: {alpha: 0.5, gamma: 1.0}

measures:
  - basic.performance: {last: 400}
figures:
  - curves.learning:
      columns: {return: Return}
      floor: -100
      blocks: 100
      see: The best path returns −13. Exploration costs the rest, most of it in falls.
  - finite.beside_optimal:
      see: The optimal path runs along the edge, where an exploring step can be a fall.
