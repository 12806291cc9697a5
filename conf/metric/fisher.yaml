_target_: dopatorch.nn.Fisher
damping: 0.1
solver: auto # or direct, conjugate
iterations: 10 # of conjugate gradients
