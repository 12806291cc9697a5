_target_: dopatorch.nn.Lookup
rows: ??? # the features of each state
