_target_: dopatorch.nn.metrics.Identity
