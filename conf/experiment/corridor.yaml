# @package _global_
defaults:
  - override /env: corridor
  - override /agent: reinforce

description: REINFORCE in a corridor whose states look alike, where the best policy is random.
seeds: 200
episodes: 1000

tuned:
  agent:
    policy_gradient:
      alpha_v: 0.015625 # 2^-6
      gamma: 1.0
      actor: &mostly_left # Pr(right) starts at 0.05, and stays between 0.05 and 0.95
        _target_: dopatorch.nn.Restrained
        first: [[1.4722195, -1.4722195]]
        bound: 1.4722195
    reinforce: {alpha: 0.001953125} # 2^-9
    natural_gradient: {alpha: 0.01}
    episodic_nac: {alpha_theta: 0.01, gamma: 1.0, actor: *mostly_left}

figures:
  - curves.learning:
      columns: {return: Return}
      blocks: 200
      see: While the states look alike, the best policy returns −11.66 on average.
  - gradients.corridor
