defaults:
  - output
  - _self_
  - signal_model@model: [serial_compound] # model= chooses one, or a list to compare

_defaults_: dopatorch.animals.signals.settings.SignalSettings
data: null # a table with one row per event, or sample for the simulated one that is shipped
trace: null # a table with one row per sample of the recording, or sample to simulate one
