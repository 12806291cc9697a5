_target_: dopatorch.nn.Microstimuli
count: 50 # per stimulus
sigma: 0.08
decay: 0.985
