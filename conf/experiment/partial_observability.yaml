# @package _global_
defaults:
  - override /env: maze
  - override /agent: sarsa

description: An agent that knows its place, against one that only feels the walls, with and without a memory.
seeds: 50
episodes: 500

conditions:
  Position: [env.senses=position]
  Walls: [env.senses=walls]
  Walls, A2C: [env.senses=walls, agent=a2c]
  Walls, A2C with a GRU: [env.senses=walls, agent=a2c, features=gru]
tuned:
  env:
    maze:
      text: ["S......", "######.", ".......", ".######", "......G"]
  features:
    gru: {hidden: 16, feedback: true, inputs: {_target_: dopatorch.nn.OneHot}}
  agent:
    action_value: {alpha: 0.3, gamma: 0.98}
    a2c:
      alpha: 0.01
      gamma: 0.9
      critic_weight: 0.02 # or the critic's errors would drown what the actor asks of the memory
      entropy_weight: 0.1
      steps: 32
      value: {hidden: []}
      actor: {hidden: []}

measures:
  - basic.performance: {column: steps}
objective: {measure: final_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: Corridors that feel alike get one action, even where they need opposite ones. A memory tells them apart.
  - finite.beside_optimal:
      see: With only the walls to feel, the three corridors share their values and their arrows.
