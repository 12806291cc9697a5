"""Finds the cells near a point, so that a step need not look at the rest."""

import math

import torch
from torch import Tensor

from dopatorch.core import Box, Part, shared, state
from dopatorch.core.tensors import at_once

BLOCK = 8
BINS = 16  # along each side
SHORT = 512  # keys, which are quicker to sort than to select from


def _least(keys: Tensor, count: int) -> Tensor:
    """So many along the last axis, in order. On a CPU, NumPy finds them in place, ten times more quickly."""
    if not keys.is_cpu:
        return keys.sort().values[..., :count]
    if keys.shape[-1] > max(count, SHORT):
        keys.numpy().partition(count - 1)
        keys = keys[..., :count]
    keys.numpy().sort()
    return keys[..., :count]


def _sorted(centres: Tensor, keys: Tensor) -> Tensor:
    """By keys that are not negative. Equal ones keep their order, so that every device agrees."""
    numbers = torch.arange(keys.shape[2], device=keys.device)
    low = 2 ** len(numbers).bit_length() - 1
    order = _least(keys.double().view(torch.int64) & ~low | numbers, len(numbers)) & low
    return centres.gather(2, order.expand_as(centres))


class Neighbourhood(Part):
    """Sorts cells in a plane into compact blocks, and lists the `width` nearest to each of some bins."""

    def __init__(self, box: Box, width: int) -> None:
        super().__init__()
        self.low = shared(box.low)
        self.bin = shared([(b - a) / BINS for a, b in zip(box.low, box.high)])
        self.nearest = state(torch.zeros(BINS * BINS, width, dtype=torch.int32))

    @staticmethod
    def width_for(box: Box, share: float, cells: int, reach: float) -> int | None:
        """Returns how many blocks hold the cells within `reach` of a bin, or None if all are as quick.

        The cells fill this `share` of the box.
        """
        sides = [b - a for a, b in zip(box.low, box.high)]
        if len(sides) != 2 or min(sides) == 0:
            return None
        block_area = share * math.prod(sides) * BLOCK / cells
        x, y = (math.sqrt(block_area) + side / BINS for side in sides)
        typical = (x * y + 2 * reach * (x + y) + math.pi * reach**2) / block_area
        width = 2 * math.ceil((typical + 0.75 * math.sqrt(typical)) / 2)
        return width if width * BLOCK < cells / 2 else None

    def arrange(self, centres: Tensor) -> Tensor:
        """Returns the centres (learners, 2, cells), reordered into strips and along each strip."""
        cells = centres.shape[2]
        count = math.ceil(cells / BLOCK)
        strips = min(count, max(1, round(math.sqrt(count * float(self.bin[1] / self.bin[0])))))
        strip = torch.arange(cells, device=centres.device) // BLOCK * strips // count
        centres = _sorted(centres, centres[:, 1:] - self.low[1])
        along = strip + (centres[:, :1].double() - self.low[0]) / (self.bin[0] * (BINS + 1))
        return _sorted(centres, along)

    def index(self, centres: Tensor) -> Tensor:
        """Fill the lists from centres (learners, 2, blocks, BLOCK). Returns the least distance left out."""
        edges = (
            self.low[:, None, None]
            + self.bin[:, None, None] * torch.arange(BINS, device=centres.device)[:, None]
        )
        first = centres.amin(3)[:, :, None]
        last = centres.amax(3)[:, :, None]
        gaps = torch.maximum(first - edges - self.bin[:, None, None], edges - last).clamp(min=0) ** 2
        numbers = torch.arange(centres.shape[2], dtype=torch.int32, device=centres.device)
        low = 2 ** len(numbers).bit_length() - 1
        pieces = max(1, at_once(2**18, centres) // (BINS * BINS * len(numbers)))  # of learners
        left_out = []
        for some, nearest in zip(gaps.split(pieces), self.nearest.split(pieces)):
            # Floats that are not negative sort as their bits do. With the block's number in the low bits, one
            # plain sort finds the nearest, ten times more quickly than topk.
            squared = (some[:, 0, :, None] + some[:, 1, None]).flatten(1, 2).float()
            keys = squared.view(torch.int32).bitwise_and_(~low).bitwise_or_(numbers)
            keys = _least(keys, nearest.shape[2] + 1)
            nearest.copy_(keys[..., :-1]).bitwise_and_(low)
            left_out.append(keys[..., -1].amin(1))
        return (torch.cat(left_out) & ~low).view(torch.float).sqrt()

    def forward(self, point: Tensor) -> Tensor:
        """Returns the blocks near each learner's point, (learners, width)."""
        x, y = ((point - self.low) / self.bin).long().clamp(0, BINS - 1).unbind(1)
        place = (x * BINS + y)[:, None, None].expand(-1, 1, self.nearest.shape[2])
        return self.nearest.gather(1, place)[:, 0].long()
