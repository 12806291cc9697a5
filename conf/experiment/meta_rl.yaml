# @package _global_
defaults:
  - override /env: bandit_sessions
  - override /agent: a2c
  - override /features: lstm

description: An LSTM actor-critic that is trained across bandits goes on adapting with its weights frozen.
seeds: 8
episodes: 10000

grid:
  features.feedback: [true, false]
tuned:
  features:
    lstm: {hidden: 24}
  agent:
    a2c:
      alpha: 0.005
      schedule: {kind: linear, end: 0.0, episodes: 10000}
      gamma: 0.5 # with more, a few learners never get beyond win-stay, lose-shift
      entropy_weight: 0.05
      lam: 0.5
      steps: 30 # one session
      value: {hidden: []}
      actor: {hidden: []}

measures:
  - basic.performance: {column: regret}
  - memory.adaptation
objective: {measure: last_pull, direction: maximize}
figures:
  - memory.adaptation:
      see: With its last action and reward as feedback, the network's activity alone finds the better arm.
  - curves.learning:
      x: Session
      columns: {regret: Regret in a session}
      blocks: 50
