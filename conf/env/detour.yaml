# The goal lies just behind a wall, so that the way to it first leads aside.
_target_: dopatorch.envs.Arena
size: [100.0, 100.0]
walls:
  - [[0, 50], [70, 50]]
start: [25.0, 15.0]
goals:
  - {centre: [25.0, 62.5], size: [15.0, 15.0]}
