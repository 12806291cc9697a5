_target_: dopatorch.nn.Fourier
order: 3
scaled: false # true slows the learning of high frequencies
