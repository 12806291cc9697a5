# @package _global_
defaults:
  - shortcut_maze
  - _self_

description: The short way is blocked after 1,000 steps, and a longer one opens.
total_steps: 3000

tuned:
  env:
    maze:
      text: ["........G", ".........", ".........", "########.", ".........", "...S....."]
      new_text: ["........G", ".........", ".........", ".########", ".........", "...S....."]
      change_at_step: 1000

figures:
  - planning.cumulative_reward:
      see: Both models promise a way that is gone, and the bonus finds the new one sooner.
