# @package _global_
defaults:
  - override /env: maze
  - override /agent: sarsa

description: An agent that knows its place, against one that only feels the walls around it.
seeds: 50
episodes: 300

grid:
  env.senses: [position, walls]
tuned:
  env:
    maze:
      text: ["S......", "######.", ".......", ".######", "......G"]
  agent:
    action_value: {alpha: 0.3, gamma: 0.98}

measures:
  - basic.performance: {column: steps}
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: Corridors that feel alike get one action, even where they need opposite ones.
  - finite.beside_optimal:
      see: With only the walls to feel, the three corridors share their values and their arrows.
