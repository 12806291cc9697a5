# @package _global_
defaults:
  - override /env: two_state
  - override /agent: nac_td
  - override /policy: logistic

description: Kakade's plateau, on which the ordinary gradient stalls and the natural one does not.
seeds: 100
episodes: 100 # of 1,000 steps

conditions:
  Natural (NAC-TD): [agent=nac_td]
  Ordinary (actor-critic): [agent=gradient_actor_critic]

tuned:
  agent:
    nac_td:
      alpha_v: 0.1
      alpha_w: 0.03
      alpha_theta: 0.0001
      gamma: 0.9
      actor: &start # Pr(stay) is 0.8 in i and 0.1 in j
        _target_: dopatorch.nn.Preset
        first: [1.3862944, -2.1972246]
    gradient_actor_critic: {alpha: 0.1, beta: 0.0001, gamma: 0.9, actor: *start}

measures: [gradients.escape, basic.performance]
figures:
  - gradients.plateau
  - curves.learning:
      columns: {return: Reward per episode}
      see: Staying in i pays 1 a step and staying in j pays 2, so the plateau lies at 1,000 an episode.
