_target_: dopatorch.nn.Tiles
tilings: 8
tiles: 8 # per dimension
offsets: asymmetric # or diagonal
