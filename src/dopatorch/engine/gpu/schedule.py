"""The order in which a warp runs its learners, and how many threads each of them gets.

The threads of a warp share one instruction at a time. So its learners step together, and those whose episode
has ended wait until ending episodes costs less than their waiting does.
"""

import math
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import torch

from dopatorch.engine.fused.ir import SIZES, Block, Node, Statement, Store, affine, axis, expanded, packed
from dopatorch.engine.fused.layout import at_home
from dopatorch.engine.fused.lower import element
from dopatorch.engine.fused.recording import Buffer, Recording
from dopatorch.engine.fused.schedule import BUDGET, bodies, scalar, tape, taped, variable
from dopatorch.engine.fused.vectorise import computed, cost
from dopatorch.engine.gpu.common import with_common
from dopatorch.engine.gpu.layout import LEARNER, SLOT, WARP, places
from dopatorch.engine.gpu.teams import Share, Team, with_words_in_halves
from dopatorch.engine.program import Phase

TEAMS = (1, 2, 4, 8, 16, 32)
PASSES = 16  # a guess, for a loop whose length is data
EPISODE = 50  # a guess, in steps
ROOM = 448  # bytes that a thread has on the chip, in registers and its share of the cache
MISS = 10  # instructions that could have run while a byte came from main memory and went back
VISIT = 128  # instructions of single threads, while the cache looks up one team's line
KEPT = 16  # bytes of the cache that each such visit ties up, which a team has in common

QUEUE = Buffer("tape", "#queue", 8)
"""Each team's place in the population."""
TEAMS_LAUNCHED = "#teams"


def capacity(function: str) -> str:
    """The name of the argument that says how many rows each team has on this tape."""
    return f"#rows.{function}"


class Plan(NamedTuple):
    """What one thread runs."""

    body: list[Statement]
    team: Team


def _argument(name: str) -> Node:
    return Node("argument", torch.int64, data=name)


def _threads_with(flag: Node) -> Node:
    """How many of the warp's threads. All of them must get here together."""
    return Node("census", torch.int64, [flag])


def _at_slot(buffer: Buffer) -> Node:
    return Node("load", torch.int64, [affine([(SLOT, 1)])], buffer)


def _instructions(body: list[Statement]) -> float:
    total = 0.0
    for each in body:
        if isinstance(each, Block):
            total += _instructions(each.body) * (PASSES if each.repeats else 1)
            continue
        total += cost(each, None)
        if isinstance(each, Share) and each.pooled:
            total += len(computed(each.pooled)) * math.prod(x.size for x in each.axes)
    return total


def _traffic(step: list[Statement]) -> tuple[int, int]:
    """The bytes of its own that a thread uses in a step, and its visits to main memory for them."""
    used: Counter[Buffer] = Counter()
    visits = 0
    for place in places(step):
        buffer = place.data
        count = math.prod(x.size for x in place.axes)
        if buffer.kind == "learner":
            used[buffer] = buffer.size
        elif buffer.kind == "temporary":
            used[buffer] = buffer.size // 2 if place.axes else used[buffer]  # they do not all live at once
        elif buffer.kind == "scratch" or LEARNER in place.args[0].loads:
            used[buffer] = min(used[buffer] + count * SIZES[place.dtype], buffer.size)
            visits += count
    return used.total(), visits


def _time(team: Team, step: list[Statement], ends: list[Statement]) -> float:
    """Roughly what a learner's step costs a busy card. A large team repeats work, and a small one spills."""
    own_step = team.statements(step)
    instructions = _instructions(own_step) + _instructions(team.statements(ends)) / EPISODE
    size, visits = _traffic(own_step)
    excess = max(0, size + KEPT * visits / team.team - ROOM)
    return team.team * (instructions + MISS * excess) + VISIT * visits


def _every_element(team: Team, buffer: Buffer) -> tuple[Node, tuple[Node, ...]]:
    """An element of a buffer, and the axes that take it through all of them, row by row."""
    count = team.count(buffer)
    row = team.rows.get(buffer, team.team)
    axes = [axis(count)] if row == team.team else [axis(count // row), axis(row)]
    place = Node("load", team.types[buffer], [packed(axes)], buffer)
    return place, tuple(x for x in axes if x.op == "axis")


def _copies(team: Team, inward: bool) -> list[Statement]:
    copies: list[Statement] = []
    for buffer in sorted(team.private, key=lambda x: x.name):
        if buffer.kind == "learner" and (inward or buffer in team.changed):
            place, axes = _every_element(team, buffer)
            home = at_home(place, LEARNER)
            copies.append(Store(place, home, axes) if inward else Store(home, place, axes))
    return copies


def _afresh(team: Team, body: list[Statement]) -> list[Statement]:
    """A temporary that only its owner writes would seem to carry its last value in the others' registers."""
    clearing: list[Statement] = []
    for buffer in sorted({x.data for x in places(body)} & team.private, key=lambda x: x.name):
        if buffer.kind == "temporary" and buffer in team.rows and team.fits_registers(buffer):
            dtype = team.types[buffer]
            share = team.share(buffer)
            along = axis(share.size // SIZES[dtype])
            place = Node("load", dtype, [affine([(along, 1)])], share)
            clearing.append(Share(place, place.like(0), tuple(along.axes), unrolls=True))
    return clearing + team.statements(body)


def _functions(recording: Recording, watching: bool, common: Collection[str]) -> dict[str, list[Statement]]:
    """Each tape's count becomes the team's own, and starts at the team's stretch of the tape."""
    counts = {scalar(tape(name)): variable(name) for name in taped(watching)}
    return {
        name: expanded(with_common(body, common), lambda store: [store.rewritten(counts)])
        for name, body in bodies(recording, watching).items()
    }


def plan(recording: Recording, watching: bool, size: int | None = None, common: Collection[str] = ()) -> Plan:
    """Runs each learner until it has stopped or spent its budget, or its stretch of a tape is full.

    `size` is the number of threads for each learner. It changes no result. `common` names the tables that are
    equal in all learners.
    """
    alone = _functions(recording, watching, common)
    shared = {name: with_words_in_halves(body) for name, body in alone.items()}
    phase = element(recording.phase)
    idle = variable("idle")
    variables = (phase, scalar(BUDGET), idle, LEARNER, *map(variable, taped(watching)))
    clock: list[Statement] = [Store(x, x) for x in variables]  # so that the layout makes these private

    options = []
    for threads in TEAMS if size is None else [size]:
        functions = alone if threads == 1 else shared
        ends = functions["begin_episode"] + functions["end_episode"]
        team = Team(functions["step"] + clock, ends, threads)
        options.append((_time(team, functions["step"], ends), team, functions))
    _, team, functions = min(options, key=lambda option: option[0])
    begin, step, end = (_afresh(team, functions[name]) for name in ("begin_episode", "step", "end_episode"))

    def has_room(function: str) -> Node:
        return variable(function) < (SLOT + 1) * _argument(capacity(function))

    may_step = (scalar(BUDGET) > 0) & has_room("step") if watching else scalar(BUDGET) > 0
    goes_on = (phase < Phase.STOPPED) & may_step & has_room("end_episode")
    steps = phase.equals(Phase.STEP) & may_step
    patience = math.ceil(WARP * (1 + _instructions(begin + end)) / _instructions(step))
    together: list[Statement] = [
        Block(steps, step),
        Share(idle, idle + _threads_with(phase.equals(Phase.END))),
    ]
    turn: list[Statement] = [
        Block(goes_on & phase.equals(Phase.BEGIN), begin),
        Share(idle, idle.like(0)),
        Block((_threads_with(steps) > 0) & (idle < patience), together, repeats=True),
        Block(phase.equals(Phase.END), end),
    ]

    exists = _argument(TEAMS_LAUNCHED) > SLOT
    starts = {name: SLOT * _argument(capacity(name)) for name in taped(watching)}
    opening: list[Statement] = [
        Store(phase, phase.like(Phase.STOPPED)),  # for the spare threads of the last warp
        Store(scalar(BUDGET), phase.like(0)),
        *(Store(variable(name), start) for name, start in starts.items()),
        Block(exists, [Store(LEARNER, _at_slot(QUEUE)), *_copies(team, inward=True)]),
    ]
    counts = [Store(_at_slot(tape(name)), variable(name) - start) for name, start in starts.items()]
    closing = Block(exists, [*_copies(team, inward=False), *counts])
    loop = Block(_threads_with(goes_on) > 0, turn, repeats=True)
    return Plan([*team.statements(opening), loop, *team.statements([closing])], team)
