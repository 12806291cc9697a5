_target_: dopatorch.nn.Logistic
