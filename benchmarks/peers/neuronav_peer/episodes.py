"""One episode in a gridworld."""

from collections.abc import Callable

from peers.tasks.grids import Grid


def play(
    grid: Grid,
    rewards: tuple[float, float],
    act: Callable[[int], int],
    learn: Callable[[list], object],
    max_steps: int,
) -> tuple[int, float, bool]:
    """`rewards` are those of a step and of one into the goal. `learn` takes neuro-nav's form of a step."""
    state = grid.start
    steps = 0
    total = 0.0
    while state != grid.goal and steps < max_steps:
        action = act(state)
        following = grid.next_state.item(state, action)
        terminal = following == grid.goal
        learn([state, action, following, rewards[terminal], terminal])
        state = following
        steps += 1
        total += rewards[terminal]
    return steps, total, state == grid.goal
