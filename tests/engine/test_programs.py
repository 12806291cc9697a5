"""Random programs against eager torch. They make the optimiser's passes meet in ways that no model does."""

import random

import pytest
import torch
from harness import LEARNERS, fuse

from dopatorch.core import repeat

SIZES = (1, 2, 3, 4, 5, 8, 16, 18, 40)


def shaped(x, rows, columns):
    flat = x.flatten(1)
    if flat.shape[1] < rows * columns:
        flat = flat.repeat(1, -(-rows * columns // flat.shape[1]))
    return flat[:, : rows * columns].reshape(-1, rows, columns)


def places(x, count, size):
    return shaped(x, count, 1).long() % size


def looped(x, y):
    x, times = x.clone(), y[:, 0, 0].long() % 3

    def body(index):
        row = x.gather(1, (index % x.shape[1])[:, None, None].expand(-1, 1, x.shape[2]))
        x.copy_(torch.where((index < times)[:, None, None], row - x, x))

    repeat(times, body)
    return x


def put(x, y, count, add):
    rows = places(y, count, x.shape[1]).expand(-1, -1, x.shape[2])
    return x.scatter_add_(1, rows, shaped(y, count, x.shape[2]) * 2) if add else x.scatter_(1, rows, 3)


def put_one(x, y):
    flat = x.flatten(1).clone()
    return flat.scatter_add_(1, places(y, 1, flat.shape[1])[:, 0], y[:, -1, -1:] + 1).view_as(x)


# Each takes two tensors (learners, rows, columns) of small whole numbers, and two sizes.
OPERATIONS = [
    lambda x, y, m, n: x + shaped(y, *x.shape[1:]),
    lambda x, y, m, n: (x * y[:, :1, :1]).clamp(-9, 9),
    lambda x, y, m, n: torch.where(x > y[:, -1:, -1:], x, 1 - x),
    lambda x, y, m, n: (x.tanh().exp() > 1.1) * x,
    lambda x, y, m, n: (shaped(x, m, 1) * shaped(y, 1, n)).clamp(-9, 9),
    lambda x, y, m, n: (x @ shaped(y, x.shape[2], n)).clamp(-9, 9),
    lambda x, y, m, n: shaped(x, m, n) - 1,
    lambda x, y, m, n: x.mT + 0,
    lambda x, y, m, n: x.flatten(1)[:, None] * -1,
    lambda x, y, m, n: torch.cat([x.flatten(1) + 1, y.flatten(1) * 2, y[:, 0]], 1)[:, None] - 1,
    lambda x, y, m, n: torch.cat([x, shaped(y, m, x.shape[2])], 1),
    lambda x, y, m, n: x.sum(1 + m % 2, keepdim=True).clamp(-9, 9),
    lambda x, y, m, n: x.amax(1 + m % 2, keepdim=True),
    lambda x, y, m, n: x.cumsum(1 + m % 2).clamp(-9, 9),
    lambda x, y, m, n: x.argmax(1 + m % 2, keepdim=True).clamp(max=9).float(),
    lambda x, y, m, n: x.gather(1, places(y, m, x.shape[1]).expand(-1, -1, x.shape[2])),
    lambda x, y, m, n: x[torch.arange(len(x))[:, None], places(y, m, x.shape[1])[..., 0] - x.shape[1]],
    lambda x, y, m, n: put(x, y, m, add=n % 2).clamp_(-9, 9),
    lambda x, y, m, n: put_one(x, y),
    lambda x, y, m, n: x.neg_().add_(shaped(y, *x.shape[1:]) * 1),
    lambda x, y, m, n: x[:, -1:].mul_(-1) + 0,
    lambda x, y, m, n: x.copy_(x.flip(1 + m % 2)),
    lambda x, y, m, n: looped(x, y),
]


def program(seed):
    chance, steps = random.Random(seed), []
    for count in range(3, 12):
        x, y = chance.choice(range(count)[-2:]), chance.choice(range(count))
        steps.append((chance.choice(OPERATIONS), x, y, chance.choices(SIZES, k=2)))
    last = chance.choice(range(12))

    def function(*inputs):
        pool = list(inputs)
        for operation, x, y, sizes in steps:
            pool.append(operation(pool[x], pool[y], *sizes)[:, :60, :400])
        return torch.cat([pool[-1].flatten(1), pool[last].flatten(1)], 1)

    return function


MORE = [pytest.param(batch, marks=pytest.mark.slow) for batch in range(3, 100)]


@pytest.mark.parametrize("batch", [0, 1, 2, *MORE])
def test_random_programs_equal_eager_torch_alone_and_in_lanes(batch):
    chance, generator = random.Random(batch), torch.Generator().manual_seed(batch)
    shapes = [chance.choices(SIZES, k=2) for _ in range(3)]
    inputs = [torch.randint(-4, 5, (LEARNERS, *shape), generator=generator).float() for shape in shapes]
    functions = {str(seed): program(seed) for seed in range(6 * batch, 6 * batch + 6)}
    expected = {name: function(*(x.clone() for x in inputs)) for name, function in functions.items()}
    torch.testing.assert_close(fuse(functions, *inputs, lanes=True)(*inputs), expected, rtol=0, atol=0)
