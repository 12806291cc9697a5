_target_: dopatorch.envs.ReflexLoop
warning: 10 # steps from seeing the disturbance to feeling it
delay: 10 # steps that an action takes to work
onset: 10
duration: 10
rate: 0.2
length: 400
