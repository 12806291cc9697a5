defaults:
  - output
  - _self_
  - model: [q_learning] # one, or a list to compare

_defaults_: dopatorch.animals.fitting.settings.FitSettings
data: null # a table of choices, a directory of them, or sample for the simulated one that is shipped
