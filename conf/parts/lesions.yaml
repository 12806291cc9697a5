# @package _global_
conditions:
  Intact: []
  Late inhibition: [agent.direct.delay=2]
  Inhibition first: [agent.subthalamic.delay=1, agent.direct.delay=0]
  Late inhibition and eligibility: [agent.direct.delay=2, agent.cortex.eligibility=2]
  Strong excitation: [agent.subthalamic.gain=1.05]
  Weak excitation: [agent.subthalamic.gain=0.5]
  Strong inhibition: [agent.direct.gain=1.1]
  Weak inhibition: [agent.direct.gain=0.9]
