# overrides: the arguments of dopatorch.experiment that do the same work as peers/tasks, from this directory.
# episodes: by the number of learners, as many as take JAX about a second for one and three for many, or more
#   where the learners would not yet have started to learn.
# gpu_episodes: for 65,536 learners, a guess at what takes JAX a few seconds on an H100.
# toolkit_episodes: for the one learner of a toolkit that runs in Python.
# on_request: peers that requirements.txt cannot install, which run only if --peers names them.
cliff:
  overrides: [cliff]
  episodes: {1: 2200000, 64: 100000, 1024: 6000}
  gpu_episodes: 1000
  toolkit_episodes: 2000
  peers: [jax, numba, mushroom]
maze:
  overrides:
    - maze
    - env.file=peers/tasks/maze.txt
    - agent=sarsa
    - agent.alpha=0.1
    - agent.gamma=0.99
    - agent.lam=0.9
    - max_steps=1000
    - measures=[basic.performance]
  episodes: {1: 135000, 64: 1000, 1024: 40}
  gpu_episodes: 5
  peers: [jax]
rat:
  overrides: [rat]
  episodes: {1: 36000, 64: 1800, 1024: 100}
  gpu_episodes: 100
  toolkit_episodes: 100
  peers: [jax, jax_plus, numba, ratinabox]
rat5000:
  overrides: [rat, features.cells=5000]
  episodes: {1: 4000, 64: 60, 1024: 10}
  gpu_episodes: 5
  toolkit_episodes: 50
  peers: [jax, jax_plus, numba, ratinabox]
foraging:
  overrides: [foraging, conditions=null, features.cells=100, env.duration=600]
  episodes: {1: 400, 64: 10, 1024: 1}
  gpu_episodes: 1
  toolkit_episodes: 1
  peers: [ratinabox]
mountain_car:
  overrides: [mountain_car, max_steps=1000]
  episodes: {1: 80000, 64: 3500, 1024: 150}
  gpu_episodes: 150
  peers: [jax]
microstimulus:
  overrides: [schultz, features=microstimuli, agent.alpha=0.01, agent.lam=0.95, env.steps=500]
  episodes: {1: 22000, 64: 3500, 1024: 220}
  gpu_episodes: 50
  peers: [jax, jax_plus]
neural_sarsa:
  overrides: [neural_sarsa, max_steps=1000]
  episodes: {1: 300000, 64: 40000, 1024: 2700}
  gpu_episodes: 1000
  peers: [jax, jax_plus]
nac_td:
  overrides:
    - mountain_car
    - agent=nac_td
    - features=fourier
    - policy=gibbs
    - agent.alpha_v=0.003
    - agent.alpha_w=0.003
    - agent.alpha_theta=0.001
    - agent.gamma=0.99
    - agent.lam=0.8
    - max_steps=1000
  episodes: {1: 45000, 64: 2000, 1024: 100}
  gpu_episodes: 50
  peers: [jax]
mlp:
  overrides:
    - maze
    - env.text=[S.....,......,......,......,......,.....G]
    - agent=gradient_actor_critic
    - agent.value._target_=dopatorch.nn.MLP
    - agent.actor._target_=dopatorch.nn.MLP
    - agent.alpha=0.01
    - agent.beta=0.003
    - features=raw
    - features.centre=2.5
    - features.scale=2.5
    - max_steps=200
    - measures=[basic.performance]
  episodes: {1: 330000, 64: 15000, 1024: 900}
  gpu_episodes: 400
  peers: [jax]
ppo:
  overrides:
    - maze
    - env=cartpole
    - agent=ppo
    - agent.value._target_=dopatorch.nn.MLP
    - agent.value.hidden=[64,64]
    - agent.actor._target_=dopatorch.nn.MLP
    - agent.actor.hidden=[64,64]
    - agent.alpha=0.00025
    - features=raw
    - measures=[basic.performance]
    - figures=[]
  episodes: {1: 1200, 64: 250, 1024: 50}
  gpu_episodes: 50
  toolkit_episodes: 250
  peers: [jax, jax_plus, torch]
conv_dqn:
  overrides:
    - maze
    - env=image_maze
    - env.text=[S.....,......,......,......,......,.....G]
    - agent=dqn
    - agent.value._target_=peers.torch_peer.conv_dqn.Network
    - agent.value.filters=8
    - agent.alpha=0.001
    - agent.gamma=0.95
    - agent.capacity=1000
    - features=raw
    - max_steps=200
    - measures=[basic.performance]
    - figures=[]
  episodes: {1: 1600, 64: 25, 1024: 1}
  gpu_episodes: 5
  toolkit_episodes: 100
  peers: [jax, torch]
value_rnn:
  overrides:
    - value_rnn
    - grid.env.probability=[0.9]
    - features.hidden=50
    - agent.alpha=0.003
    - agent.clip_norm=null
    - agent.schedule.kind=constant
    - measures=[basic.performance]
    - objective.measure=final_return
  episodes: {1: 3000, 64: 150, 1024: 10}
  gpu_episodes: 10
  toolkit_episodes: 100
  peers: [jax, torch]
successor_td:
  overrides:
    - maze
    - env=four_rooms
    - agent=successor_td
    - max_steps=1000
    - measures=[basic.performance]
  episodes: {1: 100000, 64: 5000, 1024: 300}
  gpu_episodes: 5
  toolkit_episodes: 300
  peers: [jax]
  on_request: [neuronav]
dyna_q:
  overrides: [dyna_maze, conditions=null, max_steps=1000]
  episodes: {1: 2000000, 64: 90000, 1024: 5500}
  gpu_episodes: 500
  toolkit_episodes: 1000
  peers: [jax]
  on_request: [neuronav]
