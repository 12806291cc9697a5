defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: gibbs
  - /parts/linear@actor
  - _self_

damping: 1.0
