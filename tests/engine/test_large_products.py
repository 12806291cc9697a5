"""Sums of products that are large enough to be blocked and laid out anew, against eager torch."""

import random

import pytest
import torch
import torch.nn.functional as F
from harness import fuse
from test_gpu import applying, assert_same_step, stand_in  # noqa: F401
from test_windows import normal, require_agreement, with_gradients

from dopatorch.core import repeat
from dopatorch.engine.fused import blocking, emit, instructions, kernel, native, panels, vectorise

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


def after_a_product(x, first, _):
    """Some of these can be computed while the sums are in registers, and some must not be."""
    changed = x.clone()
    late = changed @ first.mT
    changed += 1
    summed = (x @ first.mT).sin()
    summed += (2 * x) @ first.mT
    places = ((3 * x) @ first.mT).abs().long() % first.shape[1]
    results = late.tanh(), summed, summed.gather(2, places), ((4 * x) @ first.mT).flip(1).exp(), changed
    return torch.cat([each.flatten(1) for each in results], 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_what_follows_a_product_sees_the_operands_as_they_were(seed):
    inputs = inputs_of_two_layers(seed + 1)
    torch.testing.assert_close(
        fuse({"all": after_a_product}, *inputs)(*inputs)["all"], after_a_product(*inputs)
    )


@pytest.mark.parametrize("size", [37, *(pytest.param(n, marks=pytest.mark.slow) for n in (32, 50, 70, 97))])
def test_copies_and_epilogues_in_a_recurrence_change_no_bit(size, monkeypatch):
    def recurrence(x, matrix):
        def once(_):
            x[:, 0] = (matrix * x[:, :1]).sum(2).tanh() + (x[:, :1] @ matrix)[:, 0]
            x.copy_((x @ matrix).tanh())

        repeat(torch.full((len(x),), 3), once)
        return x

    inputs = normal(0, 7, size).float(), normal(1, size, size).float() / size
    result = fuse({"x": recurrence}, *inputs)(*inputs)["x"]
    torch.testing.assert_close(result, recurrence(inputs[0].clone(), inputs[1]))
    monkeypatch.setattr(native, "_toolchain", lambda: "as it comes")
    monkeypatch.setattr(kernel, "with_epilogues", list)
    monkeypatch.setattr(kernel, "with_aligned_matrices", list)
    assert torch.equal(fuse({"x": recurrence}, *inputs)(*inputs)["x"], result)


@pytest.mark.parametrize("seed", SEEDS)
def test_products_in_panels(seed, monkeypatch):
    monkeypatch.setattr(native, "_toolchain", lambda: "small panels")
    for module in (panels, vectorise):
        monkeypatch.setattr(module, "HUGE", 4096)
    draw = random.Random(seed)
    batch, ins, hidden = (draw.choice([17, 64, 65, 96, 131]) for _ in range(3))
    inputs = normal(seed, batch, ins), normal(1, hidden, ins) / 8, normal(2, 5, hidden)
    require_agreement({"layers": two_layers}, *inputs)


def test_the_size_of_the_registers_changes_no_bit(monkeypatch):
    inputs = [x.float() for x in inputs_of_two_layers(1)]
    results = []
    for register_bytes, totals in [(32, 12), (64, 24)]:
        monkeypatch.setattr(native, "_toolchain", lambda size=register_bytes: f"registers of {size}")
        monkeypatch.setattr(blocking, "TOTALS", totals)
        for module in (blocking, emit, instructions):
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
