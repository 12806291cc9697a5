_target_: dopatorch.nn.FixedMetric
