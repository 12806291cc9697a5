defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: epsilon_greedy
  - /parts/linear@value
  - /parts/schedule@schedule
  - _self_

alpha: 0.1
gamma: 0.95
lam: 0.0
trace: accumulating # or replacing
update: semi_gradient # or toward_target
decay: 1.0 # of all weights, at every step
path_limit: null
visit_power: 0.0 # each weight learns at alpha / visits ** visit_power
