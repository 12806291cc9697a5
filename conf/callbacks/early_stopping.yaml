# Stops all learners once their mean has not improved for some looks. docs/running.md lists the metrics.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: episode/return
  mode: max
  patience: 5
  min_delta: 0.0
  stopping_threshold: null
