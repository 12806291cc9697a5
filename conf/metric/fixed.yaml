_target_: dopatorch.nn.FixedMetric
rows: ??? # a symmetric, positive definite matrix
