_target_: dopatorch.envs.LightBox
choices: 4 # actions, of which the first gives the light
reliability: 1.0
partner: null # an agent whose actions give the light instead
