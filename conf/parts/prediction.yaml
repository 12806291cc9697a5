defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: gibbs
  - /parts/linear@value
  - /parts/schedule@schedule
