mu: 0.001
reflex: 1.0 # the fixed weight of input 0
initial: 0.0
filter:
  _target_: dopatorch.nn.BandPass
  a: 0.3 # per step
  b: 0.33
  sigma: 0.03
midpoint: true
total_derivative: false # whether ISO's v′ counts the change of the weights
