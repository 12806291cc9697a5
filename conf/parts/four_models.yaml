# @package _global_
# The conditioning models side by side, with the parameters of Ludvig, Sutton & Kehoe (2012)
conditions:
  Rescorla-Wagner: [agent=rescorla_wagner]
  Serial compound: [agent=neuronal_td, features=serial_compound]
  Presence: [agent=neuronal_td, features=presence]
  Microstimuli: [agent=neuronal_td, features=microstimuli]

tuned:
  agent:
    neuronal_td: {alpha: 0.05, gamma: 0.97, lam: 0.95}
  features:
    serial_compound: {length: 150}
    microstimuli: {count: 6}
