_target_: dopatorch.nn.Laser
at: never # or cue, reward, omission, action, state
which: null # a cue's name, or the number of the action or state
stimulation: 0.0 # added to dopamine
silencing: 0.0 # the share of the cells' own signal that is removed
first: 0 # episode
last: null
