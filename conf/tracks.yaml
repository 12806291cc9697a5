defaults:
  - output
  - _self_

data: null # a file or a directory, or sample for the simulated tracks that are shipped
columns: # headings, or numbers from 1; auto looks for the usual ones, and null goes without
  time: auto
  x: auto
  y: auto
  subject: auto
  group: auto
  day: auto
  trial: auto
  reward: auto # for the replay
  confidence: auto
bodypart: null # the one to follow; null takes the only one, or the body's centre
confidence: null # positions of a lower likelihood or score are missing; null is 0.6
max_speed: 200 # cm/s; faster moves are counted as jumps
namesakes: null # same or different: subjects of one name in several folders or groups
unit: null # of positions: m, cm, mm or the cm per pixel; null takes the file's
time_unit: null # s, ms, min or the seconds per frame

pool: null # [x, y, radius] in cm; null takes the circle or rectangle that the tracks fill
platform: null # [x, y, radius] in cm
time_limit: null # s
stay: null # s on the platform that make an escape; null is 3

step_time: null # s; how long a step of the rat model lasts; null is 0.2, or the sampling interval if longer
resting: 2.0 # cm/s; slower steps count toward no step length or turn

replay: # null for none
  rate: 0.5 # of learning, per second
  horizon: 5.0 # s; the time constant of discounting
  trace: 1.0 # s; that of λ, or 0 for one-step TD
  cells: 500
  sigma: 22.6 # cm

seed: 0
seeds: 50 # simulated animals
engine: auto
threads: null # one per core
