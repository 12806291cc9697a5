defaults:
  - /policy@_global_.policy: gibbs
  - _self_

_target_: dopatorch.agents.Agency
alpha: 0.02 # the rate at which the light comes to be expected
beta: 0.3 # dopamine's push to repeat an action
decay: 0.98 # of the preferences, at every step
