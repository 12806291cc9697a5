"""Moves programs to the GPU, if it can take them, and back."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from dopatorch.core.part import learner_tensors, parts
from dopatorch.core.population import moved, with_state
from dopatorch.engine.gpu.tapes import TAPE_BYTES, pinned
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


def on_host(tensor: Tensor) -> Tensor:
    """As `tensor.cpu()`, in which one thread would spend most of the time on waiting for new pages."""
    if tensor.is_cpu or tensor.nbytes < TAPE_BYTES:
        return tensor.detach().cpu()
    result = torch.from_numpy(np.empty(tensor.nbytes, np.uint8))  # NumPy asks for large pages
    room = pinned()
    pieces = tensor.detach().flatten().view(torch.uint8).split(len(room))
    for source, target in zip(pieces, result.split(len(room))):
        room[: len(source)].copy_(source)
        target.copy_(room[: len(source)])
    return result.view(tensor.dtype).view(tensor.shape)


def off_card(program: P) -> P:
    """The program on the CPU."""
    if program.phase.is_cpu:
        return program
    fetched = with_state(program, {name: on_host(x) for name, x in learner_tensors(program).items()})
    return moved(fetched, "cpu")
