# A round field, entered at any of four places.
_target_: dopatorch.envs.Arena
outline: {centre: [75.0, 75.0], radius: 75.0}
start: [[75.0, 10.0], [140.0, 75.0], [75.0, 140.0], [10.0, 75.0]]
goals:
  - {centre: [100.0, 100.0], radius: 10.0}
