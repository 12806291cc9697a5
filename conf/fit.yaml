defaults:
  - output
  - _self_
  - model: [q_learning] # one, or a list to compare

data: null # a table with one row per trial, or sample for the simulated one that is shipped
columns: # headings, or numbers from 1; auto looks for the usual ones, and null goes without
  subject: auto # several are joined
  choice: auto
  reward: auto # several are added up
  session: auto # each starts with a new agent; several are joined
  stimulus: auto # each has values of its own
  group: auto # copied to the results
  trial: auto # puts a session's rows in order
  schedule: auto # for simulations: a column per arm, with its reward probability
arms: null # the codes of the options; needed where there are more than two
missed: null # the codes for no response, besides a blank
rewards: null # the values that a reward may take, or any

bounds: {} # by parameter, in every model that has it: bounds.beta=[0,50]
priors: {} # likewise: priors.alpha=[beta,2,2], priors.beta=[gamma,2,3], priors.bias=[normal,0,1]
restarts: null # searches per subject; null is 5 for each free parameter
simulations: 100 # subjects simulated from each fit, to check it; 0 for none
seed: 0
engine: auto
threads: null # one per core
