# @package _global_
defaults:
  - /parts/lesions
  - override /env: conditioning
  - override /agent: basal_ganglia
  - override /features: serial_compound
  - _self_

description: How mistiming or a changed gain breaks the basal ganglia's TD error.
seeds: 1 # nothing here is random
dtype: float64 # room for the circuits that diverge

tuned:
  agent:
    basal_ganglia: {plasticity: episode}

measures: [conditioning.errors]
objective: {measure: delta_cue}
figures: [dopamine.last_trial]
