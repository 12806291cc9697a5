# hBayesDM's ts_par6, in which λ is 1.
ts_par6:
  agent:
    _target_: dopatorch.agents.Hybrid
    form: hbayesdm
  parameters:
    alpha1: {setting: alpha1, bounds: [0, 1]}
    beta1: {setting: beta1, bounds: [0, 20]}
    alpha2: {setting: alpha2, bounds: [0, 1]}
    beta2: {setting: beta2, bounds: [0, 20]}
    w: {setting: w, bounds: [0, 1]}
    perseveration: {setting: perseveration, bounds: [0, 5]}
    common: {setting: common, bounds: [0.7, 0.7]}
