_target_: dopatorch.nn.OneHot
side: null # of a square, in a continuous space
bins: 10 # per dimension, if there is no side
