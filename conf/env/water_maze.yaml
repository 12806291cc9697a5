_target_: dopatorch.envs.WaterMaze
centre: [0.0, 0.0] # cm
radius: 100.0
platform: [35.0, 35.0]
platform_radius: 5.0
moves: [] # of the platform: [{episode: n, to: [x, y]}]
speed: 30.0 # cm/s
momentum: 0.75 # the old heading's share in the new one
time_step: 0.1 # s
time_limit: 120.0
