_target_: dopatorch.nn.LSTM
