# @package _global_
defaults:
  - override /env: light_box
  - override /agent: agency

description: Short-latency dopamine helps an animal find the action that causes a light.
seeds: 200
episodes: 100
conditions:
  Contingent: []
  Yoked: [env=yoked_box]
  Never expects the light: [agent.alpha=0]
  No urge to repeat: [agent.beta=0]

measures: [conditioning.agency]
objective: {measure: early_presses}
figures:
  - curves.learning:
      x: Block of ten steps
      columns: {presses: Share of action 0, contingency: Contingency learnt}
      see: An animal repeats the action while the light surprises it. A yoked one sees lights that it does not cause.
