# @package _global_
defaults:
  - override /env: dyna_maze
  - override /agent: dyna_q

description: Dyna-Q with more and more planning, and prioritised sweeping.
seeds: 100
episodes: 50
max_steps: 100000 # the first episode is a random walk, of 869 steps on average

conditions:
  No planning: [agent=dyna_q, agent.planning=0]
  Dyna-Q, 5 backups: [agent=dyna_q, agent.planning=5]
  Dyna-Q, 50 backups: [agent=dyna_q, agent.planning=50]
  Prioritised sweeping, 5 backups: [agent=prioritised_sweeping]

measures:
  - basic.performance: {column: steps}
objective: {measure: mean_steps, direction: minimize}
figures:
  - curves.learning:
      columns: {steps: Steps to the goal}
      scale: log
      see: Remembered steps do the work of real ones, and the more so if they are taken in a useful order.
