_target_: dopatorch.nn.metrics.FixedMetric
rows: ??? # a symmetric, positive definite matrix
