"""Sums of products that are large enough to be blocked and laid out anew, against eager torch."""

import random

import pytest
import torch
import torch.nn.functional as F
from harness import fuse
from test_gpu import applying, assert_same_step, stand_in  # noqa: F401
from test_windows import normal, require_agreement, with_gradients

from dopatorch.engine.fused import blocking, emit, native

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]


def two_layers(x, first, second):
    return F.linear(F.linear(x, first).tanh(), second)


def inputs_of_two_layers(seed):
    draw = random.Random(seed)
    batch, ins, hidden, outs = (draw.choice([9, 16, 23, 37, 64]) for _ in range(4))
    return normal(seed, batch, ins), normal(seed + 1, hidden, ins) / 8, normal(seed + 2, outs, hidden)


@pytest.mark.parametrize("seed", SEEDS)
def test_two_layers_and_their_gradients(seed):
    require_agreement({"layers": two_layers}, *inputs_of_two_layers(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_convolutional_network_on_a_batch(seed):
    draw = random.Random(seed)
    batch, side, filters = draw.choice([8, 19, 32]), draw.randint(4, 7), draw.choice([2, 5, 8])

    def network(x, kernel, head):
        maps = F.conv2d(x, kernel, padding=1).relu()
        return F.linear((F.max_pool2d(maps, 3, 1, 1) if seed % 2 else maps).flatten(1), head)

    shapes = (batch, 2, side, side), (filters, 2, 3, 3), (3, filters * side**2)
    require_agreement({"network": network}, *(normal(seed + k, *shape) for k, shape in enumerate(shapes)))


@pytest.mark.parametrize("seed", SEEDS)
def test_what_else_reads_and_writes_a_product_finds_its_elements(seed):
    def program(x, first, _):
        product = x @ first.mT
        chosen = product[:, :3].argmax(2, keepdim=True)
        product[:, 1:, 2] += 1
        picked = product[:, :3].gather(2, chosen)
        flat = product.flatten(1)[:, 5::7] if seed % 2 else product.cumsum(1)
        return torch.cat([each.flatten(1) for each in (picked, flat, product.mT @ x, product.amax(1))], 1)

    inputs = inputs_of_two_layers(seed)
    torch.testing.assert_close(fuse({"all": program}, *inputs, lanes=True)(*inputs)["all"], program(*inputs))


def test_the_size_of_the_registers_changes_no_bit(monkeypatch):
    inputs = [x.float() for x in inputs_of_two_layers(1)]
    results = []
    for register_bytes, totals in [(32, 12), (64, 20)]:
        monkeypatch.setattr(native, "_toolchain", lambda size=register_bytes: f"registers of {size}")
        monkeypatch.setattr(blocking, "TOTALS", totals)
        for module in (blocking, emit):
            monkeypatch.setattr(module, "REGISTER_BYTES", register_bytes)
        results.append(fuse({"layers": with_gradients(two_layers)}, *inputs)(*inputs)["layers"])
    assert torch.equal(*results)


@pytest.mark.slow
@pytest.mark.parametrize("team", [1, 8, 32])
def test_the_gpu_gives_the_cpus_bits(team):
    def network(x):
        maps = F.conv2d(x.view(16, 1, 4, 4), x[:4, :9].reshape(4, 1, 3, 3)).flatten(1)
        return F.linear(maps, x) @ x

    assert_same_step(applying({"network": with_gradients(network)}, normal(0, 16, 16).float()), team)
