_target_: dopatorch.envs.Arena
size: [150.0, 150.0] # cm, unless there is an outline
outline: null # a polygon's corners, or {centre: [x, y], radius: r}
walls: [] # each a list of points that are joined in turn
start: [75.0, 15.0] # or several, from which each trial draws one
goals: # each with a size or a radius, and optionally a reward and moves: [{episode: n, to: [x, y]}]
  - {centre: [75.0, 127.5], size: [15.0, 15.0]}
step_length: [4.5, 7.5]
reward: 1.0 # of the goals that name none
