_target_: dopatorch.nn.Fisher
