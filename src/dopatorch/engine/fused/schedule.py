"""The order in which a kernel runs a learner's functions, and how their rows get out."""

import math

import torch

from dopatorch.engine.fused.clamped import with_moderate_exponents
from dopatorch.engine.fused.guessing import with_guessed_ends, with_guesses
from dopatorch.engine.fused.hoist import with_checks_ahead
from dopatorch.engine.fused.holding import with_entries_held
from dopatorch.engine.fused.ir import SIZES, Block, Node, Statement, Store, affine, expanded
from dopatorch.engine.fused.library import with_operands_pinned
from dopatorch.engine.fused.lower import dense, element, lower, store
from dopatorch.engine.fused.optimise import carry_constants, optimise, pruned, with_multiply_adds
from dopatorch.engine.fused.products import arranged
from dopatorch.engine.fused.ranges import narrowed
from dopatorch.engine.fused.recording import Buffer, Recording, View
from dopatorch.engine.fused.reuse import without_repeats
from dopatorch.engine.fused.silence import with_early_stops
from dopatorch.engine.program import Phase

TAPE_BYTES = 1 << 21
SMALL = 1024
"""State of up to this many bytes is copied to the stack, where it is aligned or kept in registers."""
BUDGET = Buffer("learner", "#budget", 8)
"""The steps that a learner may still take."""


def footprint(size: int) -> int:
    """Small buffers are aligned to this, since a vector that straddles two pages takes 50 cycles to write."""
    return 1 << (size - 1).bit_length() if size <= SMALL else -(-size // 64) * 64


def tape_rows(row: dict[str, View], size: int = TAPE_BYTES) -> int:
    """How many rows go on a tape of this many bytes."""
    return max(1, size // max(1, sum(math.prod(x.shape) * SIZES[x.dtype] for x in row.values())))


def tape(function: str, column: str | None = None) -> Buffer:
    """A column of a function's rows or, without one, their number."""
    return (
        Buffer("tape", function, 8) if column is None else Buffer("tape", f"{function}.{column}", TAPE_BYTES)
    )


def taped(watching: bool) -> tuple[str, ...]:
    return ("end_episode", "step") if watching else ("end_episode",)


def scalar(buffer: Buffer, dtype: torch.dtype = torch.int64) -> Node:
    return element(View(buffer, dtype, (), ()))


def variable(name: str, dtype: torch.dtype = torch.int64) -> Node:
    return scalar(Buffer("temporary", f"#{name}", SIZES[dtype]), dtype)


def _append(function: str, row: dict[str, View]) -> list[Statement]:
    count, stores = scalar(tape(function)), list[Statement]()
    for column, view in row.items():
        copy = store(dense(tape(function, column), view), lambda i: element(view, i))  # noqa: B023
        address = affine([(copy.address, 1), (count, math.prod(view.shape))])
        stores.append(Store(Node("load", view.dtype, [address], copy.buffer), copy.value, copy.axes))
    return [*stores, Store(count, count + 1)]


def bodies(recording: Recording, watching: bool) -> dict[str, list[Statement]]:
    """Each function's statements, with its row appended to its tape and a step taken off the budget.

    An unwatched step loses its row only once the order of its sums is settled, so watching changes no bit.
    """
    result = {}
    for name, recorded in recording.functions.items():
        function = with_moderate_exponents(without_repeats(recorded))
        budget = scalar(BUDGET)
        body = lower(function.body, recording.lines)
        body += _append(name, function.row) if name in taped(True) else []
        result[name] = optimise(with_operands_pinned(body) + [Store(budget, budget - 1)] * (name == "step"))
    carry_constants(result["begin_episode"], [result["step"], result["end_episode"]])
    result = {name: with_multiply_adds(arranged(with_checks_ahead(body))) for name, body in result.items()}
    if not watching:
        result["step"] = pruned(expanded(result["step"], lambda x: [x] * (x.buffer.kind != "tape")))
    return {name: narrowed(body) for name, body in result.items()}


def cpu_bodies(recording: Recording, watching: bool) -> dict[str, list[Statement]]:
    """The same, after the passes that suit a CPU alone."""
    return with_entries_held({name: with_early_stops(x) for name, x in bodies(recording, watching).items()})


def room(recording: Recording, function: str, spare: int = 0) -> Node:
    return scalar(tape(function)) < tape_rows(recording.functions[function].row) - spare


def one_learner(recording: Recording, watching: bool) -> list[Statement]:
    """Runs a learner until it has stopped or spent its budget, or a tape is full."""
    body, phase, may_step = cpu_bodies(recording, watching), element(recording.phase), scalar(BUDGET) > 0
    if watching:
        may_step &= room(recording, "step")
    step = with_guessed_ends(with_guesses(body["step"]), phase.data)
    episode: list[Statement] = [
        Block(phase.equals(Phase.BEGIN), body["begin_episode"]),
        Block(phase.equals(Phase.STEP) & may_step, step, repeats=True),
        Block(phase.equals(Phase.END), body["end_episode"]),
    ]
    goes_on = (phase < Phase.STOPPED) & may_step & room(recording, "end_episode")
    return [*body["enter"], Block(goes_on, episode, repeats=True), *body["leave"]]
