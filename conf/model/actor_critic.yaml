# The inverse temperature stays 1: it would only rescale the actor's rate.
actor_critic:
  agent:
    _target_: dopatorch.agents.ActorCritic
    policy: {_target_: dopatorch.nn.Gibbs}
  parameters:
    alpha: {setting: alpha, bounds: [0, 1]}
    actor_rate: {setting: beta, bounds: [0, 5]}
