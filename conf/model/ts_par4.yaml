# hBayesDM's ts_par4, in which λ is 1 and both stages share α and β.
ts_par4:
  agent:
    _target_: dopatorch.agents.Hybrid
    form: hbayesdm
  parameters:
    alpha: {setting: alpha1, bounds: [0, 1]}
    beta: {setting: beta1, bounds: [0, 20]}
    w: {setting: w, bounds: [0, 1]}
    perseveration: {setting: perseveration, bounds: [0, 5]}
    common: {setting: common, bounds: [0.7, 0.7]}
