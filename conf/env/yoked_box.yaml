_target_: dopatorch.envs.LightBox
partner: # the animal whose actions give the light
  _target_: dopatorch.agents.Agency
  policy: ${policy}
  alpha: ${agent.alpha}
  beta: ${agent.beta}
  decay: ${agent.decay}
