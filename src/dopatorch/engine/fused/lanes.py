"""Steps several small learners at once, one in each lane of the processor's vectors.

Their state is interleaved in scratch space. Between steps, a lane whose episode has ended is served alone,
and one whose learner is done takes the next from a queue. When the queue is empty, the rest are handed back
unfinished. Sums keep the order that they have for one learner, so the results are the same to the bit.
"""

import functools
from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import (
    LANE,
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    axis,
    const,
    stride,
    walk,
    where,
    written,
)
from dopatorch.engine.fused.lower import element
from dopatorch.engine.fused.recording import Buffer, Recording, Unfusable
from dopatorch.engine.fused.schedule import BUDGET, TAPE_BYTES, bodies, room, scalar, tape_rows
from dopatorch.engine.program import Phase

QUEUE = Buffer("tape", "#queue", TAPE_BYTES)
"""The number of learners, then each one's place in the population."""
MOST_STATE = 1 << 12  # bytes per learner; beyond this, interleaved learners outgrow the cache
MOST_PICKED = 64  # elements per step whose place differs between learners


def _interleaved(buffer: Buffer) -> Buffer:
    return Buffer("temporary", f"#lanes.{buffer.name}", buffer.size * LANE.size)


def _in_lane(buffer: Buffer, dtype: torch.dtype, address: Node, lane: Node) -> Node:
    return Node("load", dtype, [affine([(address, LANE.size), (lane, 1)])], _interleaved(buffer))


def _move(body: list[Statement], types: dict[Buffer, torch.dtype], lane: Node) -> list[Statement]:
    """The same statements, with the buffers in `types` interleaved."""

    @functools.cache
    def moved(node: Node) -> Node:
        args = [moved(arg) for arg in node.args]
        if node.op == "affine":
            return affine(zip(args, node.data[0]), node.data[1])
        if node.op != "load" or node.data not in types:
            return Node(node.op, node.dtype, args, node.data)
        if SIZES[node.dtype] == SIZES[stored := types[node.data]]:
            return _in_lane(node.data, node.dtype, args[0], lane)
        if (stored, node.dtype) != (torch.int64, torch.int32):
            raise Unfusable("a tensor is viewed as another type")
        word = _in_lane(node.data, stored, args[0] >> 1, lane)  # random words are read in halves
        return where((args[0] & 1).equals(0), word, word >> 32).to(node.dtype)

    return [
        Block(moved(each.condition), _move(each.body, types, lane), each.repeats)
        if isinstance(each, Block)
        else replace(
            each, target=moved(each.target), value=moved(each.value), original=each, in_lanes=lane is LANE
        )
        for each in body
    ]


def _types(body: list[Statement], kinds: tuple[str, ...]) -> dict[Buffer, torch.dtype]:
    """The type of each buffer's elements: as they are stored or, failing that, read."""
    reads = sorted(
        (x for each in walk(body) for x in each.loads), key=lambda x: (x.data.name, SIZES[x.dtype])
    )
    stores = [each.target for each in walk(body) if isinstance(each, Store)]
    types = {x.data: x.dtype for x in (*reads, *stores) if x.data.kind in kinds}
    if any(SIZES[x.dtype] != SIZES[types.get(x.data, x.dtype)] for x in stores):
        raise Unfusable("a tensor is written as two types")
    return types


def _swap(types: dict[Buffer, torch.dtype], learner: Node, lane: Node, inward: bool) -> list[Statement]:
    copies: list[Statement] = []
    for buffer, dtype in types.items():
        i = axis(count := buffer.size // SIZES[dtype])
        home = Node(
            "load", dtype, [affine([(learner, count), (i, 1)])], Buffer("shared", buffer.name, buffer.size)
        )
        target, source = (_in_lane(buffer, dtype, i, lane), home)[:: 1 if inward else -1]
        copies.append(Store(target, source, (i,) * (count > 1)))
    return copies


def _variable(name: str, dtype: torch.dtype = torch.int64) -> Node:
    return scalar(Buffer("temporary", f"#{name}", SIZES[dtype]), dtype)


def many_learners(recording: Recording) -> list[Statement]:
    body = bodies(recording, watching=False)
    everything = [statement for each in body.values() for statement in each]
    state, first, spare = _types(everything, ("learner",)), affine(), 2 * LANE.size
    if tape_rows(recording.functions["end_episode"].row) < 2 * spare:
        raise Unfusable("its rows are too large for lanes")
    slot, taken, draining, going = (
        _variable("slot"),
        _variable("taken"),
        *(_variable(x, torch.bool) for x in "dg"),
    )

    def of(buffer: Buffer, lane: Node) -> Node:
        return _in_lane(buffer, torch.int64, first, lane)

    owners, phases = Buffer("learner", "#owner", 8), element(recording.phase).data
    owner, phase, budget = of(owners, slot), of(phases, slot), of(BUDGET, slot)
    changed = {buffer: dtype for buffer, dtype in state.items() if buffer in written(everything)}
    take_next: list[Statement] = [
        Store(taken, taken + 1),
        Store(owner, Node("load", torch.int64, [affine([(taken, 1)])], QUEUE)),
        *_swap(state, owner, slot, inward=True),
    ]
    change_learner: list[Statement] = [
        Block(owner > -1, _swap(changed, owner, slot, inward=False)),
        Store(owner, owner.like(-1)),
        Store(phase, phase.like(Phase.STOPPED)),
        Store(draining, draining | taken.equals(scalar(QUEUE))),
        Block(~draining, take_next),
    ]
    serve: list[Statement] = [
        Block(phase.equals(Phase.END), _move(body["end_episode"], state, slot)),
        Store(draining, draining | ~room(recording, "end_episode", spare)),
        Block(phase.equals(Phase.STOPPED) | (budget < 1) | draining, change_learner),
        Block(phase.equals(Phase.BEGIN), _move(body["begin_episode"], state, slot)),
    ]
    waits = where(
        draining, of(owners, LANE) > -1, of(phases, LANE).differs(Phase.STEP) | (of(BUDGET, LANE) < 1)
    )
    step = _move(body["step"], state | _types(body["step"], ("temporary",)), LANE)
    stores = [each for each in walk(step) if isinstance(each, Store)]
    if (
        sum(x.work * sum(stride(at.args[0], LANE) is None for at in x.loads | {x.target}) for x in stores)
        > MOST_PICKED
    ):
        raise Unfusable("its lanes would mostly be filled one by one")
    turn: list[Statement] = [
        Store(slot, Node("first", torch.int64, [waits]), in_lanes=True),
        Store(going, ~draining | (slot < LANE.size)),
        Block(~draining & slot.equals(LANE.size), step),
        Block(slot < LANE.size, serve),
    ]
    start = {
        of(owners, LANE): -1,
        of(phases, LANE): Phase.STOPPED,
        of(BUDGET, LANE): 0,
        taken: 0,
        draining: False,
        going: True,
    }
    return [
        *(Store(x, const(value, x.dtype), in_lanes=True) for x, value in start.items()),
        Block(going, turn, repeats=True),
    ]
