# Where Hydra puts a run, and what it says.
defaults:
  - override hydra/job_logging: none
  - _self_

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f} # microseconds keep runs of the same second apart
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}_multirun
    subdir: ${hydra.job.num}
  output_subdir: null # the run writes its own config.yaml, and never over another's
  hydra_logging:
    formatters:
      simple:
        format: "%(message)s"
    handlers:
      console:
        stream: ext://sys.stderr
    root:
      level: WARNING
    loggers:
      hydra:
        level: INFO
      hydra_plugins:
        level: INFO
