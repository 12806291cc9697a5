_target_: dopatorch.nn.Gibbs
