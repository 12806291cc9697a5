defaults:
  - /features@_global_.features: table
  - /policy@_global_.policy: epsilon_greedy
  - _self_

_target_: dopatorch.agents.NeuralSarsa
mu: 0.05
gate: local # or global
duration: 100 # ticks for which a visit's input is on
gap: 1 # ticks until the next
theta: 10.0 # the inputs' time constant
offset: null # when the gate opens; null is 0 for a local gate and -5 for a global one
length: null # how long it stays open; null is 50 and 8
initial: 0.0
check_timing: true
