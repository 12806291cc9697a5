# @package _global_
defaults:
  - override /env: reach
  - override /agent: gradient_actor_critic
  - override /features: radial_basis
  - override /policy: gaussian

description: A Gaussian policy learns continuous movements that bring a hand to its target.
seeds: 50
episodes: 1000

tuned:
  policy:
    gaussian: {sigma: 0.2}
  agent:
    gradient_actor_critic: {alpha: 0.1, beta: 0.003, gamma: 0.9}

figures:
  - curves.learning:
      columns: {return: Return}
      blocks: 200
      see: The policy's own noise keeps the return below that of a perfect reach.
  - policies.reaching
