"""Moves programs to the GPU, if it can take them."""

from collections.abc import Sequence
from typing import TypeVar

import torch

from dopatorch.core.part import parts
from dopatorch.core.population import moved
from dopatorch.engine.gpu.runner import TAPE_BYTES
from dopatorch.engine.program import Program
from dopatorch.errors import SettingError

P = TypeVar("P", bound=Program)
WORKING_BYTES = 4 * TAPE_BYTES  # the tapes, and the rows that are picked from them


def _free_bytes() -> int:
    """With what torch has taken from the driver and is not using."""
    free, _ = torch.cuda.mem_get_info()
    return free + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()


def require_room(size: int) -> None:
    """Refuse learners of this many bytes, unless torch's current GPU can take them."""
    if not torch.cuda.is_available():
        raise SettingError("device=cuda needs a GPU, and torch finds none on this machine; use device=cpu")
    needed = WORKING_BYTES + size
    free = _free_bytes()
    if needed > free:
        raise SettingError(
            f"these learners need about {needed / 1e9:,.1f} GB of the GPU's memory, and {free / 1e9:.1f} GB "
            "is free; use fewer seeds or grid points, or device=cpu"
        )


def on_card(programs: Sequence[P]) -> list[P]:
    """The programs on torch's current GPU. One that returns to Python at every step stays here."""
    tensors = [x for program in programs for x in (*program.parameters(), *program.buffers())]
    require_room(sum(x.nbytes for x in tensors if x.is_cpu))
    return [x if any(part.eager_only for part in parts(x)) else moved(x, "cuda") for x in programs]
