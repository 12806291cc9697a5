# @package _global_
defaults:
  - override /env: cliff
  - override /agent: sarsa

description: SARSA against Q-learning on the cliff, in reward earned and in the policy found.
seeds: 100
episodes: 500

conditions:
  SARSA: [agent=sarsa]
  Expected SARSA: [agent=expected_sarsa]
  Q-learning: [agent=q_learning]
tuned:
  agent:
    action_value: {alpha: 0.5, gamma: 1.0}

measures:
  - basic.performance: {last: 400}
  - finite.greedy_return
figures:
  - curves.learning:
      columns: {return: Return}
      floor: -100
      blocks: 100
      see: SARSA allows for its own exploration, and Q-learning does not.
  - finite.optimality:
      see: Q-learning aims at the optimal policy, and SARSA at the best one that explores.
  - finite.beside_optimal:
      see: Q-learning walks along the edge, and the two SARSAs keep away from it.
