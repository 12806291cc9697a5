# @package _global_
defaults:
  - override /env: corridor
  - override /agent: coagents
  - override /policy: logistic

description: A coagent learns the one bit that another agent needs to cross the corridor.
seeds: 200
episodes: 1000

conditions:
  Learnt bit: []
  Random bit: [agent.beta_hidden=0.0]

tuned:
  env:
    corridor: {aliased: false} # the coagent and the critic see the state; the actor sees only the bit
  agent:
    coagents: {hidden: [1], alpha: 0.1, beta: 0.1, beta_hidden: 0.1, gamma: 1.0}

measures: [gradients.exact_value]
objective: {measure: exact_value, direction: maximize}
figures:
  - curves.learning:
      columns: {return: Return}
      blocks: 200
      see: The shortest way returns −3. With a bit that says nothing of the state, the best is −11.66.
  - policies.hidden_units
