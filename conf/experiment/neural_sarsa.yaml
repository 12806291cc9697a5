# @package _global_
defaults:
  - override /env: maze
  - override /agent: neural_sarsa

description: Navigation by gated Hebbian learning alone, with no TD error anywhere.
seeds: 100
episodes: 300

tuned:
  env:
    maze:
      text: ["S.....", "......", "......", "......", "......", ".....G"]
      step_reward: 0.0
      goal_reward: 1.0
  agent:
    neural_sarsa: {mu: 0.1}
    sarsa: {alpha: 0.0488, gamma: 0.9048} # what that timing amounts to

measures:
  - basic.performance: {column: steps}
objective: {measure: final_steps, direction: minimize}
figures: [neural_sarsa.navigation, neural_sarsa.gates]
