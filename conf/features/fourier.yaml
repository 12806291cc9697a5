_target_: dopatorch.nn.Fourier
