_target_: dopatorch.envs.LightBox
