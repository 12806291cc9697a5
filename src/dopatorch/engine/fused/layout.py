"""Where the learners that step together, one in each lane of a vector, keep their tensors.

Short tensors are interleaved, so that one instruction serves every lane. Long ones lie apart, in scratch
space or, if they are large, in the population's own tensors.
"""

from dataclasses import replace

import torch

from dopatorch.engine.fused.instructions import REGISTER_BYTES
from dopatorch.engine.fused.ir import (
    SIZES,
    Node,
    Statement,
    affine,
    axis,
    stores,
    stride,
    walk,
    where,
)
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.schedule import SMALL, footprint, scalar, variable
from dopatorch.engine.verdicts import Unfusable

FEWEST_LANES = 8
REGISTER_LANES = REGISTER_BYTES // SIZES[torch.float]
COPIED = 1 << 15  # bytes of a tensor that are quicker to copy in one go than to fetch as they are needed
FEW = 8  # choosing among this many vectors beats picking each lane's element
LONG = 32  # elements
OWNER = Buffer("learner", "#owner", 8)
"""The place in the population of the learner that a lane holds, or −1."""


def most_lanes(learners: int) -> int:
    """How many of a thread's learners may step together. Those that are left over run alone."""
    count = 2 * REGISTER_LANES
    while count > max(FEWEST_LANES, learners // 4):
        count //= 2
    return count


def element_types(body: list[Statement], kind: str) -> dict[Buffer, torch.dtype]:
    """The type of each buffer's elements: as they are stored or, failing that, read."""
    reads = sorted(
        (x for each in walk(body) for x in each.loads), key=lambda x: (x.data.name, SIZES[x.dtype])
    )
    return {x.data: x.dtype for x in (*reads, *(each.target for each in stores(body))) if x.data.kind == kind}


def differing(body: list[Statement]) -> set[Buffer]:
    """The buffers that depend on the learner. The others, such as a loop's counter, serve every lane."""
    found, count = set(element_types(body, "learner")), None
    while count != (count := len(found)):
        found |= {each.buffer for each in stores(body) if any(load.data in found for load in each.loads)}
    return found


def at_home(place: Node, learner: Node) -> Node:
    """An element of a learner's state in the population's own tensor."""
    buffer = place.data
    address = affine([(learner, buffer.size // SIZES[place.dtype]), (place.args[0], 1)])
    return Node("load", place.dtype, [address], replace(buffer, kind="shared"))


def _long(step: list[Statement], own: set[Buffer]) -> set[Buffer]:
    """The buffers that a learner runs along for a whole vector, or in which it picks among many places."""
    found = set()
    for store in stores(step):
        for place in store.loads | {store.target}:
            picks = any(load.data in own for load in place.args[0].loads)
            run = store.vector.size if store.vector and stride(place.args[0], store.vector) == 1 else 0
            count = place.data.size // SIZES[place.dtype]
            if (picks and count > FEW) or run >= LONG or (run >= FEW and count > 2 * LONG):
                found.add(place.data)
    return found


class Layout:
    def __init__(self, step: list[Statement], others: list[Statement], count: int) -> None:
        """`others` are the statements that lanes run alone, and `count` is the number of lanes."""
        self.count = count
        self.all = axis(count)
        self.one = variable("lane")
        own = differing(step)
        long = _long(step, own)
        self.types = element_types(step + others, "learner") | {OWNER: torch.int64}
        self.types |= {x: dtype for x, dtype in element_types(step, "temporary").items() if x in own}
        self.interleaved = {x for x in self.types if x not in long and x.size <= SMALL}
        self.copied = {
            x: dtype for x, dtype in self.types.items() if x.kind == "learner" and x.size <= COPIED
        }
        del self.copied[OWNER]

    def place(self, place: Node, lane: Node) -> Node:
        """Where a lane has the element that a learner alone has at `place`."""
        buffer, (address,) = place.data, place.args
        if buffer not in self.types:
            return place
        if buffer.kind == "learner" and buffer.size > COPIED:
            return at_home(place, self.owner(lane))
        room = min(footprint(buffer.size), -(-buffer.size // 64) * 64)  # gaps would idle sets of the cache
        wide = Buffer("temporary", f"#lanes.{buffer.name}", room * self.count)
        if buffer not in self.interleaved:
            start = lane, room // SIZES[place.dtype]
            return Node("load", place.dtype, [affine([start, (address, 1)])], wide)
        if SIZES[place.dtype] == SIZES[stored := self.types[buffer]]:
            return Node("load", place.dtype, [affine([(address, self.count), (lane, 1)])], wide)
        if (stored, place.dtype) != (torch.int64, torch.int32):
            raise Unfusable("a tensor is viewed as another type")
        # Random words are read in halves.
        word = self.place(Node("load", stored, [address >> 1], buffer), lane)
        return where((address & 1).equals(0), word, word >> 32).to(place.dtype)

    def owner(self, lane: Node) -> Node:
        return self.place(scalar(OWNER), lane)
