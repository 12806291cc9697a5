_target_: dopatorch.envs.BanditSessions
