_target_: dopatorch.nn.bases.Tiles
tilings: 8
tiles: 8 # per dimension
offsets: asymmetric # or diagonal
