_target_: dopatorch.envs.ArrayMDP
transitions: null # (states, actions, states)
rewards: null # (states, actions) or (states, actions, states)
terminal: null # states' numbers
start: null # a state's number, by default 0, or a probability for each
legal: null # (states, actions)
coordinates: null # (states, dimensions)
file: null # an .npz archive with any of the above
continuing: false
