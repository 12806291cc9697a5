_target_: dopatorch.envs.Conditioning
design: 500 A+ ... # on the command line: 'env.design="200 A+; 200 AB+; 1 B?"'
steps: 40 # of a trial that are recorded; it goes on until its stimuli have faded
# These hold wherever the design is silent.
cue_at: 10
interval: 20 # from cue_at to the reward
probability: 1.0
size: 1.0
jitter: 0 # the reward comes up to this many steps early or late
spread: 0.0 # the standard deviation, in steps, of a reward that is paid out gradually
