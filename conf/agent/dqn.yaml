defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: epsilon_greedy
  - /parts/mlp@value
  - /parts/schedule@schedule
  - _self_

_target_: dopatorch.agents.DQN
value:
  optimiser: adam
alpha: 0.001
gamma: 0.99
capacity: 10000 # transitions
batch: 32
warmup: 0 # transitions before learning starts
refresh: 100 # steps between copies to the target network
double: true
