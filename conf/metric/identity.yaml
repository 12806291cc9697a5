_target_: dopatorch.nn.Identity
