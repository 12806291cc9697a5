defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: gibbs
  - /parts/linear@striosomes
  - /parts/linear@actor
  - /parts/laser@laser
  - /parts/recorder@recorder
  - _self_

_target_: dopatorch.agents.BasalGanglia
cortex: {_target_: dopatorch.nn.Cortex, eligibility: 1} # steps from firing to plasticity
hypothalamus: {_target_: dopatorch.nn.Pathway, gain: 1.0, delay: 0} # reward
subthalamic: {_target_: dopatorch.nn.Pathway, gain: 0.98, delay: 0} # excitation; its gain is γ
direct: {_target_: dopatorch.nn.Pathway, gain: 1.0, delay: 1} # inhibition
dopamine: {_target_: dopatorch.nn.DopamineCells, floor: null}
alpha: 0.1 # the striosomes' rate
beta: 0.1 # the actor's
plasticity: step # or episode
