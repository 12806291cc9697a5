_target_: dopatorch.nn.OneHot
