"""Convolution and pooling, with their gradients, against eager torch."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from harness import LEARNERS, fuse

from dopatorch.errors import SettingError

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))]


def with_gradients(layer):
    """The layer's result and its gradients, for each learner, in one row."""

    def one_learner(*inputs):
        result, pull_back = torch.func.vjp(layer, *inputs)
        slope = torch.arange(result.numel(), dtype=result.dtype).view(result.shape) % 7 - 3
        return torch.cat([x.flatten() for x in (result, *pull_back(slope))])

    return torch.func.vmap(one_learner)


def require_agreement(layers, *inputs):
    functions = {name: with_gradients(layer) for name, layer in layers.items()}
    expected = {name: function(*inputs) for name, function in functions.items()}
    torch.testing.assert_close(fuse(functions, *inputs, lanes=True)(*inputs), expected, equal_nan=True)


def normal(seed, *shape):
    return torch.randn(LEARNERS, *shape, dtype=torch.double, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("rank", "transposed"), [(1, True), (2, False)])
def test_a_convolution_and_its_gradients(rank, transposed, seed):
    rank = rank if seed % 2 == 0 else 3 - rank
    draw = random.Random(seed)
    size, stride, dilation = ([draw.randint(1, 3) for _ in range(rank)] for _ in range(3))
    padding = [draw.randint(0, 2) for _ in range(rank)]
    groups, ins, outs = draw.randint(1, 2), draw.randint(1, 5), draw.choice([1, 3, 16])
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        options["output_padding"] = [draw.randrange(max(pair)) for pair in zip(stride, dilation)]
    convolve = getattr(F, f"conv_transpose{rank}d" if transposed else f"conv{rank}d")
    image = normal(seed, 2, groups * ins, *[draw.randint(7, 10) for _ in range(rank)])
    weight = normal(seed + 1, *((groups * ins, outs) if transposed else (groups * outs, ins)), *size)
    layers = {"convolution": lambda *inputs: convolve(*inputs, **options)}
    require_agreement(layers, image, weight, normal(seed + 2, groups * outs))


@pytest.mark.parametrize("seed", SEEDS)
def test_pooling_and_its_gradients_with_ties_and_nan(seed):
    draw = random.Random(seed)
    size, stride, counts = ([draw.randint(1, 4) for _ in range(2)] for _ in range(3))
    padding = [draw.randint(0, each // 2) for each in size]
    ceil_mode, with_padding, dilation = draw.random() < 0.5, draw.random() < 0.5, draw.randint(1, 2)
    image = normal(seed, 1, 2, draw.randint(7, 9), draw.randint(7, 9)).round()
    image[1, 0, 0, :4, :4] = -math.inf
    image[2, 0, 1, 2, 2:4] = math.nan
    layers = {
        "max": lambda x: F.max_pool2d(x, size, stride, padding, dilation, ceil_mode),
        "mean": lambda x: F.avg_pool2d(x, size, stride, padding, ceil_mode, with_padding),
        "max of rows": lambda x: F.max_pool1d(x[0], size[0]),
        "adaptive max": lambda x: F.adaptive_max_pool2d(x, counts),
        "adaptive mean": lambda x: F.adaptive_avg_pool2d(x, counts),
    }
    require_agreement(layers, image)


@pytest.mark.slow
def test_a_network_that_is_large_enough_for_tiles():
    def network(image, kernel, weight):
        return F.linear(F.conv2d(image, kernel).tanh().flatten(1), weight)

    require_agreement(
        {"network": network}, normal(0, 12, 4, 9, 9), normal(1, 19, 4, 3, 3), normal(2, 30, 931)
    )


def test_learners_may_be_the_batch_of_a_convolution_but_not_its_image():
    def smoothed(x):
        return F.avg_pool1d(F.conv1d(x, torch.ones(1, 1, 3, dtype=x.dtype), padding=1), 3, 1, 1)

    x = normal(0, 1, 8)
    torch.testing.assert_close(fuse({"f": smoothed}, x)(x)["f"], smoothed(x))
    with pytest.raises(SettingError, match="mixes learners"):
        fuse({"f": lambda x: smoothed(x.permute(2, 1, 0)).permute(2, 1, 0)}, x * 0)
