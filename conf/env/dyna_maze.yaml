# Sutton & Barto's maze for Dyna. The shortest path has 14 steps.
_target_: dopatorch.envs.Maze
text:
  - ".......#G"
  - "..#....#."
  - "S.#....#."
  - "..#......"
  - ".....#..."
  - "........."
step_reward: 0.0
goal_reward: 1.0
