"""Long elementwise loops that share one loop, against eager torch. The arithmetic is exact."""

import random

import pytest
import torch
from harness import LEARNERS, fuse
from test_mixed import assert_mixed_as_in_torch

from dopatorch.core import repeat

SEEDS = [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 20))]


def random_updates(seed, length):
    """Updates of three arrays in place, by each other and by single elements, at places that may differ."""
    draw = random.Random(seed)
    starts = [0, 0, 0, 0, 1, 2]
    singles = [0, 40, length - 1, length + 2]
    plan = [
        (
            draw.randrange(5),
            *draw.sample(range(3), 2),
            *draw.choices(starts, k=2),
            *draw.choices(singles, k=2),
        )
        for _ in range(16)
    ]

    def updates(*arrays):
        for kind, target, source, here, there, one, other in plan:
            if kind == 0:
                arrays[target][:, one] += arrays[source][:, other]
            elif kind == 1:
                arrays[target][:, here : here + length] -= arrays[source][:, other, None]
            else:
                arrays[target][:, here : here + length] += arrays[source][:, there : there + length]
        return torch.cat(arrays, 1)

    return updates


def whole_numbers(seed, *shape):
    return torch.randint(-9, 9, (LEARNERS, *shape), generator=torch.Generator().manual_seed(seed)).double()


@pytest.mark.parametrize("seed", SEEDS)
def test_each_loop_sees_what_came_before_it_and_nothing_later(seed):
    length = [1057, 1024, 1077][seed % 3]
    updates = random_updates(seed, length)
    inputs = [whole_numbers(seed + k, length + 3) for k in range(3)]
    result = fuse({"all": updates}, *inputs)(*inputs)["all"]
    assert torch.equal(result, updates(*map(torch.clone, inputs)))


def test_torch_is_called_only_after_the_loops_that_make_its_operands():
    def spectrum(a, b):
        a += b
        b += a
        whole = torch.cat([torch.ones_like(a[:, :32]), a * b], 1)  # its first element is made apart
        return torch.linalg.svdvals(whole.view(-1, 33, 32))

    assert_mixed_as_in_torch({"spectrum": spectrum}, whole_numbers(0, 1024), whole_numbers(1, 1024))


def test_what_a_loop_repeats_is_computed_again_once_its_operand_has_changed():
    def program(x):
        before = x * x

        def once(_):
            early = x * x
            repeat(torch.full((len(x),), 2), lambda _: x.add_(1))
            x.add_(x * x - early + x * x - before)

        repeat(torch.full((len(x),), 2), once)
        return x + x * x

    x = whole_numbers(0, 5)
    assert torch.equal(fuse({"x": program}, x)(x)["x"], program(x.clone()))
