defaults:
  - output
  - _self_

_defaults_: dopatorch.animals.tracking.settings.TrackSettings
data: null # a file or a directory, or sample for the simulated tracks that are shipped
