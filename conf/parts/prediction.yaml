defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: gibbs
  - /parts/linear@value
  - /parts/schedule@schedule
  - _self_

gamma: 0.95
odds: null # of the actions, in all states or with a row for each; null makes them equal
visit_power: 0.0 # each weight learns at alpha / visits ** visit_power
