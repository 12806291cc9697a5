_target_: dopatorch.nn.Coarse
per_side: 4
radius: null # in the task's units; null leaves no gaps
extra: [] # further centres
