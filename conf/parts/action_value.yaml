defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: epsilon_greedy
  - /parts/linear@value
  - /parts/schedule@schedule
