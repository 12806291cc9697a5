_target_: dopatorch.nn.Linear
