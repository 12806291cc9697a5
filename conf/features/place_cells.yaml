_target_: dopatorch.nn.PlaceCells
cells: 500
sigma: 6.0
amplitude: 2.5
spread: 0.0 # each field's width is uniform in sigma * [1 - spread, 1 + spread]
output: spikes # or rates
layout: random # or even
around_walls: true # in an arena, distance is the length of the shortest path
exhaustive: false # true also computes the cells that are too far away to fire
