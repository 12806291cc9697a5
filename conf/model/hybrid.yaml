# Model-based and model-free values in the two-step task, in the form of Daw et al. 2011.
hybrid:
  agent:
    _target_: dopatorch.agents.Hybrid
  parameters:
    alpha1: {setting: alpha1, bounds: [0, 1]}
    beta1: {setting: beta1, bounds: [0, 20]}
    alpha2: {setting: alpha2, bounds: [0, 1]}
    beta2: {setting: beta2, bounds: [0, 20]}
    lam: {setting: lam, bounds: [0, 1]}
    w: {setting: w, bounds: [0, 1]}
    perseveration: {setting: perseveration, bounds: [-5, 5]}
    common: {setting: common, bounds: [0.7, 0.7]}
