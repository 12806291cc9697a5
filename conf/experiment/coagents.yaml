# @package _global_
defaults:
  - override /env: parity
  - override /agent: coagents
  - override /features: raw

description: On XOR, units that learn alone from a broadcast error against backpropagation.
seeds: 50
episodes: 15000

conditions:
  Coagents: [agent=coagents]
  Backpropagation: [agent=gradient_actor_critic]
  Coagents, hidden units frozen: [agent=coagents, agent.beta_hidden=0.0]
  No hidden units: [agent=gradient_actor_critic, "+agent.actor.hidden=[]"]

tuned:
  agent:
    coagents: {hidden: [32], alpha: 0.03, beta: 0.003, beta_hidden: 0.3}
    gradient_actor_critic:
      alpha: 0.03
      beta: 0.01
      actor: {_target_: dopatorch.nn.MLP, hidden: [32], activation: relu}

figures:
  - curves.learning:
      columns: {return: Share of correct choices}
      x: Trial
      blocks: 150
      see: On XOR, guessing gets half right and a linear policy at most three quarters. More takes hidden units.
