"""Integers that are computed in 32 bits, checks that are dropped, and choices that are guessed."""

import operator
import random

import pytest
import torch
from harness import LEARNERS, Apply, fuse, small_run

from dopatorch.core import populate
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused.guessing import with_guessed_ends, with_guesses
from dopatorch.engine.fused.ir import stores
from dopatorch.engine.fused.schedule import bodies
from dopatorch.engine.fused.vectorise import computed

EDGES = sorted(
    {
        sign * 2**bits + off
        for bits in (0, 2, 8, 15, 16, 30, 31, 32, 62)
        for sign in (1, -1)
        for off in (-1, 0, 1)
    }
)
MASKS = (1, 3, 255, 2**15 - 1, 2**16 - 1, 2**30 - 1, 2**31 - 1, 2**32 - 1)
OPERATIONS = (
    operator.add,
    operator.sub,
    operator.mul,
    operator.and_,
    operator.or_,
    operator.xor,
    torch.maximum,
    lambda a, b: a >> (b & 15),
    lambda a, b: a // ((b & 255) + 1),
    lambda a, b: a % (-1 - (b & 1)) + b.int(),
    lambda a, b: a.div((b & 1) * 2 - 1, rounding_mode="trunc"),
    lambda a, b: (a < b) + a.double().long(),
    lambda a, b: torch.where(a > 7, -b, a.to(torch.uint8)),
    lambda a, b: a.sum(1, keepdim=True) - b,
    lambda a, b: a.amax(1, keepdim=True) * b,
    lambda a, b: a.cumsum(1) + b.flip(1),
)


def expression(draw, depth):
    """A function of two int64 tensors, whose values lie about the limits of 32 bits."""
    if depth == 0:
        mask, offset, first = draw.choice(MASKS), draw.choice([0, 0, 0, -1, 1, -(2**31)]), draw.random() < 0.5
        return lambda x, y: ((x if first else y) & mask) + offset
    operation, a, b = (
        draw.choice(OPERATIONS),
        expression(draw, depth - 1),
        expression(draw, draw.randrange(depth)),
    )
    return lambda x, y: operation(a(x, y), b(x, y))


def step_of(functions, *examples):
    program = populate(Apply(functions, examples), range(LEARNERS))
    return bodies(choose_engine(program, "fused").recording, watching=False)["step"]


def nodes(body, op):
    return [x for store in stores(body) for x in computed(store.target, store.value) if x.op == op]


@pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 20))])
def test_nothing_overflows_that_does_not_in_torch(seed):
    draw = random.Random(seed)
    functions = {str(k): expression(draw, 1 + k % 3) for k in range(24)}

    def numbers():
        return torch.tensor(draw.choices([*EDGES, *[-1] * 30], k=LEARNERS * 5)).view(LEARNERS, 5)

    run = fuse(functions, numbers(), numbers(), lanes=seed > 0)
    for _ in range(40):
        x, y = numbers(), numbers()
        for name, result in run(x, y).items():
            assert result.equal(functions[name](x, y)), name


def test_only_what_fits_is_narrowed():
    x = torch.zeros(LEARNERS, 1, dtype=torch.int64)
    fits = step_of({"square": lambda x: (x & 2**15 - 1) * (x >> 49)}, x)
    exceeds = step_of({"square": lambda x: (x & 2**16 - 1) * (x >> 47)}, x)
    assert [each.dtype for each in nodes(fits, "mul")] == [torch.int32]
    assert [each.dtype for each in nodes(exceeds, "mul")] == [torch.int64]


LOOKUPS = {
    "one too many": (lambda x: (x & 7) + 1, 6, 7),
    "negative": (lambda x: (x & 7) - 1, 1, 0),
    "a sum": (lambda x: (x & 1).expand(-1, 8).sum(1, keepdim=True), 0, 1),
    "in range in its low half": (lambda x: x & 2**32 + 7, 7, 2**32 + 1),
    "a product that wraps in 32 bits": (lambda x: (x & 2**16) * 2**16, 0, 2**16),
    "wrapped by a cast": (lambda x: ((x & 1) * 128).to(torch.int8).long(), 0, 1),
}


@pytest.mark.parametrize(("index", "good", "bad"), LOOKUPS.values(), ids=LOOKUPS)
def test_an_index_that_can_be_bad_is_still_checked(index, good, bad):
    table, x = torch.rand(LEARNERS, 8), torch.full((LEARNERS, 1), good)
    run = fuse({"read": lambda table, x: table.gather(1, index(x))}, table, x)
    assert run(table, x)["read"].equal(table.gather(1, index(x)))
    with pytest.raises(IndexError, match="test_ranges"):
        run(table, torch.full_like(x, bad))


def test_a_check_vouches_for_an_index_only_until_it_changes():
    def twice(table, x):
        first = table.gather(1, x)
        x += (first * 8).long()
        return first + table.gather(1, x + 0 * x)

    table, x = torch.zeros(LEARNERS, 8), torch.ones(LEARNERS, 1, dtype=torch.int64)
    run = fuse({"read": twice}, table, x)
    with pytest.raises(IndexError):
        run(table + 0.9, x)


def test_an_index_that_cannot_be_bad_is_not_checked():
    def rows(table, x):
        return table[:, :2].gather(1, x) + table.gather(1, 4 * x + (table[:, :1] > 0) * 3)

    examples = torch.rand(LEARNERS, 8), torch.ones(LEARNERS, 1, dtype=torch.int64)
    assert not nodes(step_of({"read": lambda table, x: table.gather(1, x & 7)}, *examples), "check")
    assert [each.size for each in nodes(step_of({"read": rows}, *examples), "check")] == [2]


def test_the_action_is_guessed_and_the_random_draws_are_not():
    recording = choose_engine(small_run("cliff", "float32").cohorts[0], "fused").recording
    guessed = nodes(with_guesses(bodies(recording, watching=False)["step"]), "guessed")
    assert [tuple(each.data) for each in guessed] == [(0, 3)]


def test_the_end_of_an_episode_is_guessed_and_the_choice_to_explore_is_not():
    recording = choose_engine(small_run("cliff", "float32").cohorts[0], "fused").recording
    step = with_guessed_ends(bodies(recording, watching=False)["step"], recording.phase.buffer)
    (guess,) = (store.buffer for store in stores(step) if nodes([store], "guessed"))
    (terminated,) = (store.value for store in stores(step) if store.buffer.name == "terminated")
    assert terminated.data == guess
