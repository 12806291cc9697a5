"""Updates that wait for several episodes."""

from collections.abc import Callable

import torch
from torch import Tensor

from dopatorch.core import Part, repeat, state


class Batches(Part):
    """Knows which episodes are the last of a batch of `size`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.ending = state(size), state(False)

    def on_episode(self, episode: Tensor) -> None:
        self.ending.copy_((episode + 1) % self.size == 0)

    def renew(self, held: Tensor, compute: Callable[[], Tensor]) -> None:
        """Put `compute()` in `held`, (learners, n), where a batch ends. Elsewhere it takes no time."""
        ending = self.ending[:, None]
        repeat(self.ending.long(), lambda _: held.copy_(torch.where(ending, compute(), held)), 1)
