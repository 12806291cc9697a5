# Writes csv/metrics.csv.
csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: . # from the run's directory
  name: ""
  version: csv
