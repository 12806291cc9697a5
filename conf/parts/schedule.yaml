_target_: dopatorch.nn.Schedule
kind: constant # or linear, exponential, inverse
end: 0.0
episodes: 100
