"""The order in which a kernel with lanes runs its learners.

Between steps, a lane whose episode has ended is served alone, and one whose learner is done takes the next
from a queue. When the queue is empty, the rest are handed back unfinished.
"""

import torch

from dopatorch.engine.fused.idling import with_idle_lanes_masked
from dopatorch.engine.fused.ir import SIZES, Block, Node, Statement, Store, affine, axis, written
from dopatorch.engine.fused.lanes import Lanes, lanes_for
from dopatorch.engine.fused.layout import FEWEST_LANES, OWNER, at_home
from dopatorch.engine.fused.lower import element
from dopatorch.engine.fused.recording import Buffer, Recording
from dopatorch.engine.fused.schedule import BUDGET, TAPE_BYTES, cpu_bodies, room, scalar, tape_rows, variable
from dopatorch.engine.fused.unison import InUnison, Sharing, in_unison
from dopatorch.engine.fused.vectorise import vectorised
from dopatorch.engine.program import Phase
from dopatorch.engine.verdicts import Unfusable

QUEUE = Buffer("tape", "#queue", TAPE_BYTES)
"""The number of learners, then each one's place in the population.

Lanes that share less than they had hoped replace that number with minus the `Sharing` that is left.
"""


def _swap(lanes: Lanes, buffers: set[Buffer], inward: bool) -> list[Statement]:
    copies: list[Statement] = []
    for buffer, dtype in lanes.copied.items():
        if buffer in buffers:
            i = axis(count := buffer.size // SIZES[dtype])
            place = Node("load", dtype, [i], buffer)
            ends = lanes.place(place, lanes.one), at_home(place, lanes.owner(lanes.one))
            target, source = ends if inward else ends[::-1]
            copies.append(vectorised(Store(target, source, (i,) * (count > 1))))
    return copies


def many_learners(recording: Recording, most: int, sharing: Sharing) -> list[Statement]:
    body, spare = cpu_bodies(recording, watching=False), 2 * most
    if tape_rows(recording.functions["end_episode"].row) < 2 * spare:
        raise Unfusable("its rows are too large for lanes")
    body["step"] = with_idle_lanes_masked(body["step"])
    if body["leave"]:
        most = FEWEST_LANES  # the slots of more would outgrow the nearest cache
    others = body["begin_episode"] + body["end_episode"]
    lanes = in_unison(body, most, sharing) or lanes_for(body["step"], others, most)
    taken, waiting, draining = variable("taken"), variable("waiting"), variable("draining", torch.bool)
    clock = scalar(OWNER), element(recording.phase), scalar(BUDGET)
    owner, phase, budget = (lanes.place(x, lanes.one) for x in clock)
    owners, phases, budgets = (lanes.place(x, lanes.all) for x in clock)
    take_next: list[Statement] = [
        Store(taken, taken + 1),
        Store(owner, Node("load", torch.int64, [affine([(taken, 1)])], QUEUE)),
        *_swap(lanes, set(lanes.copied), inward=True),
        *lanes.alone(body["enter"]),
    ]
    hand_back = [
        *lanes.alone(body["leave"]),
        *_swap(lanes, written(body["step"] + others), inward=False),
        Store(owner, owner.like(-1)),
    ]
    change_learner: list[Statement] = [
        Block(owner > -1, hand_back),
        Store(draining, draining | taken.equals(scalar(QUEUE))),
        Block(~draining, take_next),
    ]
    serve: list[Statement] = [
        Store(lanes.one, waiting.apply("lowest")),
        Block(phase.equals(Phase.END), lanes.alone(body["end_episode"])),
        Store(draining, draining | ~room(recording, "end_episode", spare)),
        Block(phase.equals(Phase.STOPPED) | (budget < 1) | draining, change_learner),
        Block(phase.equals(Phase.BEGIN) & ~draining, lanes.alone(body["begin_episode"])),
        Block(phase.equals(Phase.STEP) | draining, [Store(waiting, waiting & (waiting - 1))]),
    ]

    def wait(flags: Node) -> Store:
        return Store(waiting, Node("bits", torch.int64, [flags]))

    wait_if_done = wait(phases.differs(Phase.STEP) | (budgets < 1))
    if isinstance(lanes, InUnison):
        steps = lanes.stepping(waiting.equals(0), wait_if_done)
        step = [*lanes.joining(draining, scalar(QUEUE)), Block(~draining, steps)]
    else:
        step = [*lanes.together(body["step"]), wait_if_done]
    turn: list[Statement] = [
        Block(waiting.differs(0), serve, repeats=True),
        Block(draining, [wait(owners > -1)]),
        Block(~draining, step),
    ]
    empty = {owners: -1, phases: Phase.STOPPED, budgets: 0}
    return [
        *(Store(x, x.like(value), (lanes.all,)) for x, value in empty.items()),
        *(
            Store(x, x.like(value))
            for x, value in {taken: 0, draining: False, waiting: 2**lanes.count - 1}.items()
        ),
        Block(~draining | waiting.differs(0), turn, repeats=True),
    ]
