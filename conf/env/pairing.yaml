_target_: dopatorch.envs.Pairing
interval: 3 # steps from the predictor to the reflex input
pairings: null # trials, after which the reflex input stays away
relevance: null # steps from the predictor to the relevance pulse; null is the interval
length: 100
