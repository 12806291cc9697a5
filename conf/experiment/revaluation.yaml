# @package _global_
defaults:
  - override /env: revaluation
  - override /agent: sr_sarsa

description: Which changes a model-free, a successor and a model-based agent carry back to a first choice.
seeds: 100

conditions:
  Model-free: [agent=sarsa]
  Successor: [agent=sr_sarsa]
  Model-based: [agent=model_based]
grid:
  env.change: [reward, transition, policy]
tuned:
  agent:
    action_value: {alpha: 0.1, gamma: 1.0}
    model_based: {alpha: 0.1, gamma: 1.0}
  policy:
    epsilon_greedy: {epsilon: 0.2}

measures: [planning.first_choice]
objective: {measure: advantage, ranked: false}
figures:
  - planning.revaluation:
      see: Cached values follow no change, cached successors only that of a reward, and a model all three.
