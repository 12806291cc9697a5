_target_: dopatorch.envs.Maze
file: null # a text map, which takes the place of `text`
text: ["S..#.....", ".#.#.###.", ".#...#...", ".####..#.", "......##G"]
legend: null # further symbols, as in {W: {reward: -10}}
step_reward: -1.0
goal_reward: null # null pays step_reward
bumps: stay # or illegal
veer: 0.0 # the probability that a move goes 90° astray
stall: 0.0 # and that it goes nowhere
senses: position # or walls
scent: 0.0 # an odour from the goal, whose rise each step also pays
scent_range: 5.0 # cells
change_at: null # the episode from which one of the next three holds
new_goal: null # [row, column], from 0 at the top left
new_file: null
new_text: null
continuing: false
