_target_: dopatorch.nn.bases.Lookup
rows: ??? # the features of each state
