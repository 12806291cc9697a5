"""Updates that wait for several episodes."""

from collections.abc import Callable

from torch import Tensor

from dopatorch.core import Part, repeat, state


class Batches(Part):
    """Counts episodes off in batches. `ending`, (learners,), is true in the last episode of each.

    Args:
        size: the number of episodes in a batch.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = state(size)
        self.ending = state(False)

    def on_episode(self, episode: Tensor) -> None:
        self.ending.copy_((episode + 1) % self.size == 0)

    def renew(self, held: Tensor, compute: Callable[[], Tensor]) -> None:
        """Put `compute()` in `held`, (learners, n), where a batch ends. Elsewhere it takes no time."""
        repeat(self.ending.long(), lambda _: held.copy_(compute()), 1)
