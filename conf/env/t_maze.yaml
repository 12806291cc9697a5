# Either arm ends the trial, and only the left one pays.
_target_: dopatorch.envs.Arena
outline: [[60, 0], [90, 0], [90, 90], [150, 90], [150, 120], [0, 120], [0, 90], [60, 90]]
start: [75.0, 10.0]
goals:
  - {centre: [10.0, 105.0], size: [20.0, 30.0]}
  - {centre: [140.0, 105.0], size: [20.0, 30.0], reward: 0.0}
