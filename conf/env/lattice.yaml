_target_: dopatorch.envs.Lattice
