"""Each fused operator against eager torch."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import LEARNERS, fuse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dopatorch.core import repeat
from dopatorch.engine.fused.pointwise import POINTWISE
from dopatorch.rules.linalg import damped_solve


def check(functions, *strategies, examples, **tolerance):
    run = fuse(functions, *examples, lanes=True)

    @settings(max_examples=20)
    @given(st.tuples(*strategies))
    def agrees(inputs):
        expected = {name: function(*(x.clone() for x in inputs)) for name, function in functions.items()}
        torch.testing.assert_close(run(*inputs), expected, equal_nan=True, **tolerance)

    agrees()


def tensors(dtype, *shape, elements=None):
    return arrays(dtype, (LEARNERS, *shape), elements=elements).map(torch.from_numpy)


def ones(*shape, dtype=torch.float):
    return torch.ones(LEARNERS, *shape, dtype=dtype)


def quarters(*shape, special=()):
    """Sums of these are exact in any order."""
    values = st.sampled_from([k / 4 for k in range(-8, 9)] + list(special))
    return tensors(np.float32, *shape, elements=values)


def names(text):
    return text.split()


UNARY = names(
    "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor isnan isinf isfinite "
    "log log10 log1p log2 logical_not neg reciprocal relu round rsqrt sgn sigmoid sign sin sinh sqrt square "
    "tan tanh trunc frac nan_to_num lgamma"
)
BINARY = names("add sub rsub mul eq ne lt le gt ge maximum minimum clamp_min clamp_max")
BINARY += names("logical_and logical_or logical_xor")
REAL_BINARY = names("div atan2 copysign hypot fmod remainder floor_divide pow")
INTEGER = names("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift")


def unary(names):
    return {name: lambda x, y, name=name: getattr(torch, name)(x) for name in names}


def binary(names):
    return {name: getattr(torch, name) for name in names}


def test_every_elementwise_operator_is_tested_here():
    others = {"bitwise_not", "__lshift__", "__rshift__", "clamp", "where", "masked_fill", "addcmul"}
    assert POINTWISE.keys() <= {*UNARY, *BINARY, *REAL_BINARY, *INTEGER, *others}


def test_a_product_is_added_to_reals_and_to_integers():
    functions = {
        "real": lambda x, y, n: torch.addcmul(x, y, x.flip(1), value=-0.5),
        "in place": lambda x, y, n: x.addcmul_(y, n),
        "integer": lambda x, y, n: torch.addcmul(n, n, n.flip(1), value=3),
    }
    reals = quarters(5, special=(np.inf, np.nan))
    examples = ones(5), ones(5), ones(5, dtype=torch.int16)
    check(functions, reals, reals, tensors(np.int16, 5), examples=examples, rtol=0, atol=0)


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 1), (np.float32, 19), (np.float64, 5)])
def test_elementwise_on_floats(dtype, width):
    functions = unary(UNARY) | binary(BINARY + REAL_BINARY)
    functions |= {
        f"power {n}".replace(".", "_"): lambda x, y, n=n: x**n for n in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 2.5)
    }
    functions |= {
        "clamp": lambda x, y: x.clamp(-1, 2),
        "tensor clamp": lambda x, y: x.clamp(y, y + 1),
        "where": lambda x, y: torch.where(x > y, x, 3),
        "masked_fill": lambda x, y: x.masked_fill(y < 0, -math.inf),
        "truncated": lambda x, y: x.div(y, rounding_mode="trunc"),
        "to int": lambda x, y: x.nan_to_num(0).clamp(-1e6, 1e6).long(),
        "to bool": lambda x, y: x.bool(),
        "scalar base": lambda x, y: 2**x,
    }
    special = st.sampled_from([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5])
    moderate = st.floats(2.0**-10, 50, width=32)
    values = tensors(dtype, width, elements=special | moderate | moderate.map(lambda x: -x))
    example = torch.from_numpy(np.ones((LEARNERS, width), dtype))
    check(functions, values, values, examples=(example, example), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("dtype", "width"), [(np.int64, 1), (np.int32, 19), (np.int8, 5), (np.uint8, 5)])
def test_elementwise_on_integers(dtype, width):
    def divisor(y):
        return torch.where((y == 0) | (y == -1), 3, y)

    functions = unary(["abs", "neg", "sign", "bitwise_not", "floor", "square"]) | binary(BINARY + INTEGER)
    functions |= {
        "floor_divide": lambda x, y: x // divisor(y),
        "remainder": lambda x, y: x % divisor(y),
        "fmod": lambda x, y: x.fmod(divisor(y)),
        "truncated": lambda x, y: x.div(divisor(y), rounding_mode="trunc"),
        "true division": lambda x, y: x / y,
        "shifts": lambda x, y: (x << 3) ^ (x >> 2),
        "promoted": lambda x, y: x * 0.5 + (y > 0),
        "compared with a fraction": lambda x, y: x < 0.5,
        "narrowed": lambda x, y: x.to(torch.int8),
        "widened": lambda x, y: x.long(),
    }
    small = st.integers(0 if dtype == np.uint8 else -70, 70)
    values = tensors(dtype, width) | tensors(dtype, width, elements=small)
    example = torch.from_numpy(np.ones((LEARNERS, width), dtype))
    check(functions, values, values, examples=(example, example))


def test_booleans():
    functions = binary(["add", "mul", "eq", "lt", "maximum", "bitwise_xor"]) | {
        "not": lambda x, y: ~x,
        "count": lambda x, y: x.sum(1),
        "any": lambda x, y: x.any(1),
        "all": lambda x, y: (x | y).all(1),
        "amax": lambda x, y: x.amax(1),
        "running count": lambda x, y: x.cumsum(1),
    }
    check(functions, tensors(bool, 6), tensors(bool, 6), examples=[ones(6, dtype=torch.bool)] * 2)


@pytest.mark.parametrize("shape", [(1, 2), (4, 5), (33, 17), (3, 70)])
def test_reductions(shape):
    functions = {
        f"{name} {dim}": lambda x, name=name, dim=dim: getattr(torch, name)(x, dim)
        for name in ("sum", "mean", "amax", "amin", "argmax", "argmin", "cumsum", "logsumexp", "softmax")
        for dim in (1, -1)
    }
    functions |= {
        "both": lambda x: x.sum((1, 2), keepdim=True),
        "max": lambda x: x.max(1).values + x.min(1).indices,
        "prod": lambda x: x.sign().prod(2) + x.sign().cumprod(2)[..., -1],
        "log_softmax": lambda x: x.log_softmax(2),
        "norm": lambda x: x.norm(dim=2),
        "var": lambda x: x.var(2),
        "integer max": lambda x: (x > 0).long().amax(2),
    }
    values = quarters(*shape) | quarters(*shape, special=[math.nan, -math.inf])
    check(functions, values, examples=[ones(*shape)], rtol=1e-5, atol=1e-5)


def test_sums_round_alike_alone_and_in_lanes():
    functions = {
        "rows": lambda x: x.sum(2),
        "columns": lambda x: x.sum(1),
        "short": lambda x: x[..., :7].sum((1, 2)),
    }
    values = st.integers(0, 99).map(
        lambda seed: torch.rand(3, 5, 100, generator=torch.Generator().manual_seed(seed))
    )
    check(functions, values, examples=[ones(5, 100)])


@pytest.mark.parametrize("length", [5, 70])
def test_a_product_that_is_added_to_a_long_row_is_not_rounded_first(length):
    x = ones(length) + 2**-13
    run = fuse({"sum": lambda rows, x: rows[:, 0].add_(x * x)}, ones(2, length), x, lanes=True)
    exact, rounded = 2**-12 + 2**-26, 2**-12
    assert run(-ones(2, length), x)["sum"].unique().tolist() == [exact if length > 64 else rounded]


def test_views_and_copies():
    functions = {
        "transposed": lambda x: (x + 1).mT.flatten(1) * 2,
        "split": lambda x: (x * 2).view(-1, 2, 2, 3, 2)[:, 1, :, 1:] + 1,
        "strided": lambda x: (x - 1)[:, 1::2, -4::3],
        "diagonal": lambda x: (x * x).diagonal(1, 1, 2),
        "expanded": lambda x: (x + 1)[:, :1].expand(-1, 5, -1) * 3,
        "cat": lambda x: torch.cat([x, x[:, :1].long(), -x], 1),
        "stack": lambda x: torch.stack(x.unbind(2)[::-1], 1),
        "pairs": lambda x: x.flatten(1)[:, :17, None] * x[:, :1, :2],
        "flip": lambda x: x.flip(1, 2),
        "roll": lambda x: x.roll(2, 2),
        "repeat": lambda x: x.repeat(1, 2, 1),
        "pad": lambda x: F.pad(x, (1, 2), value=7),
        "pad_both": lambda x: F.pad(x > 0, (0, 1, 2, 0)),
        "cut": lambda x: F.pad(x, (-1, 2)),
        "lerp": lambda x: x.lerp(x[:, :1] * 3, x[:, :, :1].sigmoid()),
        "tril": lambda x: x.tril(),
        "bits": lambda x: (x + 1).view(torch.int32) + 1,
        "literal": lambda x: x[:, 0, :3] * torch.tensor([1.0, -2.0, 0.5]),
        "linspace": lambda x: x + torch.linspace(0, 5, 6) + torch.arange(3, -3, -1),
        "one_hot": lambda x: F.one_hot((x[:, 0] > 0).long(), 3),
        "sort": lambda x: x.sort(dim=2, stable=True).indices,
        "topk": lambda x: x.topk(2, 1).values,
        "empty": lambda x: x[:, :0].sum(1) + x[:, :0].prod(1),
    }
    check(functions, quarters(4, 6), examples=[ones(4, 6)])


def test_writes_keep_their_order_and_aliases():
    def read_before_written(x):
        before = x * 2
        x.add_(1)
        return before + x

    def view_sees_the_write(x):
        row = x[:, 0]
        x.mul_(3)
        return row + 0

    def write_through_a_view(x):
        x.mT[:, 1] = 5
        x[:, 2].neg_()
        return x

    def from_itself(x):
        x.copy_(x.mT + 1)
        x -= x[:, :1] * 1
        x[:, 1:] = x[:, :-1].clone()
        return x

    def the_same_sum_before_and_after(x):
        first, again = x.sum(1), x.sum(1)
        again.mul_(2)
        x[:, 0] += 1
        return first + again + x.sum(1)

    def swap(x):
        first = x[:, 0].clone()
        x[:, 0] = x[:, 1]
        x[:, 1] = first
        return x

    def loop(x):
        def halve(index):
            x.copy_(torch.where((index < times)[:, None, None], x.mT / 2 + index[:, None, None], x))

        times = (x[:, 0] > 0).sum(1)
        repeat(times, halve)
        return x

    functions = [read_before_written, view_sees_the_write, write_through_a_view, from_itself, swap, loop]
    functions.append(the_same_sum_before_and_after)
    check({each.__name__: each for each in functions}, quarters(5, 5), examples=[ones(5, 5)])


def test_indexing_with_negative_and_repeated_indices():
    def own(x):
        return torch.arange(len(x))[:, None]

    def increment(x, i):
        x[own(x), i] += 1  # once, however often an index is repeated
        return x

    def assign(x, i):
        x[own(x), i % 5, 1] = x[:, :4, 0]
        return x

    def scatter_what_was_gathered(x, i):
        rows = (i % 5)[..., None].expand(-1, -1, 6)
        return x.scatter_(1, rows, x.gather(1, rows) + 1)

    functions = {
        "rows": lambda x, i: x[own(x), i],
        "pairs": lambda x, i: (x + 1)[own(x), i, i.flip(1)],
        "apart": lambda x, i: x[own(x), :, i],
        "by itself": lambda x, i: (lambda j: j.gather(1, j))(i % 4),
        "gather": lambda x, i: (x * 2).gather(2, (i % 6)[:, None].expand(-1, 5, -1)),
        "index_select": lambda x, i: x.index_select(2, torch.tensor([5, 0, 0])),
        "scatter_add": lambda x, i: x[:, 0].scatter_add(1, i % 6, x[:, 1]),
        "scatter": lambda x, i: x[:, 0].scatter(1, i % 6, 9.0),
        "accumulate": lambda x, i: x.index_put((own(x), i), x[:, :4], accumulate=True),
        "increment": increment,
        "assign": assign,
        "scatter what was gathered": scatter_what_was_gathered,
    }
    indices = tensors(np.int64, 4, elements=st.integers(-5, 4))
    check(functions, quarters(5, 6), indices, examples=[ones(5, 6), ones(4, dtype=torch.long)])


def test_a_row_learns_from_another_that_may_be_itself_or_overlap_it():
    def moved(x, i, sources):
        x = x.clone()
        pair = (i % 2)[:, :, None].expand(-1, -1, 40)
        source = sources(x).gather(1, pair[:, 1:])
        return x.scatter_add_(1, pair[:, :1], 2 * source - x.gather(1, pair[:, :1]))

    def shifted(x, by):
        return x.flatten(1)[:, by : by + 80].view(-1, 2, 40)

    functions = {f"by {by}": lambda x, i, by=by: moved(x, i, lambda x: shifted(x, by)) for by in (0, 7, 40)}
    functions["mirrored"] = lambda x, i: moved(x, i, lambda x: x.flip(2))
    run = fuse(functions, ones(3, 40), ones(2, dtype=torch.long), lanes=True)
    x = torch.arange(LEARNERS * 120.0).view(-1, 3, 40) ** 2 % 101
    for rows in ([0, 0], [0, 1], [1, 0], [1, 1]):
        i = torch.tensor(rows).repeat(LEARNERS, 1)
        torch.testing.assert_close(run(x, i), {name: each(x, i) for name, each in functions.items()})


@pytest.mark.parametrize("bad", [5, -6, 2**40, -(2**63)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[torch.arange(len(x))[:, None], i],
        lambda x, i: x.gather(1, i),
        lambda x, i: x[:, :1].gather(1, i),
        lambda x, i: x.scatter_add_(1, i, x + 1),
        lambda x, i: x.index_put_((torch.arange(len(x))[:, None], i), x[:, :4] + 1),
    ],
)
def test_an_index_out_of_range_raises_and_names_its_line(function, bad):
    indices = torch.zeros(LEARNERS, 4, dtype=torch.long)
    run = fuse({"f": function}, ones(5), indices)
    indices[1, 2] = bad
    with pytest.raises(IndexError, match=rf"test_operators.py:{function.__code__.co_firstlineno}:"):
        run(ones(5), indices)


def test_integer_division_by_zero_raises_and_by_minus_one_wraps():
    smallest = torch.full((LEARNERS,), -(2**63))
    run = fuse({"f": lambda x, y: x // y}, ones(dtype=torch.long), ones(dtype=torch.long))
    assert run(smallest, -ones(dtype=torch.long))["f"].equal(smallest)
    with pytest.raises(IndexError, match="divided by zero"):
        run(smallest, torch.tensor([1, 0, 1]))


def test_networks_and_their_gradients():
    activations = [F.relu, torch.tanh, F.gelu, F.silu, F.elu, F.leaky_relu, F.softplus, torch.sigmoid]

    def slope(activation):
        def loss(w):
            hidden = F.layer_norm(activation(F.linear(w[0], w, w[:, 1])), (7,))
            return (hidden @ w).log_softmax(0)[2] + F.mse_loss(w[1], w[2]) + w[0].dot(w[3])

        return torch.func.vmap(torch.func.grad(loss))

    functions = {each.__name__: slope(each) for each in activations} | {"bmm": lambda w: w @ w.mT}
    generic = st.integers(0, 999).map(
        lambda seed: torch.from_numpy(np.random.default_rng(seed).normal(size=(3, 7, 5)))
    )
    check(functions, generic, examples=[ones(7, 5, dtype=torch.double)])


@pytest.mark.parametrize("size", [1, 2, 9])
def test_the_linear_solve(size):
    def system(seed):
        matrix = torch.from_numpy(np.random.default_rng(seed).normal(size=(LEARNERS, size, size + 1)))
        matrix[:, 0, 0] = -0.5 if size > 1 else 1  # with the damping, a zero on the diagonal
        return matrix

    functions = {"solve": lambda m: damped_solve(m[..., :-1], m[..., -1], torch.full_like(m[:, 0, 0], 0.5))}
    check(functions, st.integers(0, 999).map(system), examples=[system(0)])


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "cos", "sigmoid"])
def test_inlined_functions_are_accurate_over_all_of_float32(name):
    function, count = getattr(torch, name), 2**19
    every_kind = (torch.arange(count) * 8191 - 2**31).int().view(torch.float)
    x = torch.stack([every_kind, torch.linspace(-110, 110, count), torch.linspace(-2, 2, count)])
    result, exact = (
        fuse({"f": function}, x[:, :4096].repeat(1, count // 4096))(x)["f"],
        function(x.double()).float(),
    )
    torch.testing.assert_close(
        result, exact, rtol=6e-7, atol=3e-39 if name == "sigmoid" else 3e-45, equal_nan=True
    )


def test_tanh_reaches_1_and_never_passes_it():
    first, last = torch.tensor([7.5, 8.0]).view(torch.int32).tolist()
    x = torch.arange(first, last, dtype=torch.int32).view(torch.float)[None]  # every number between them
    assert fuse({"most": lambda x: x.tanh().amax(1)}, x)(x)["most"] == 1


@pytest.mark.parametrize("name", ["exp", "log"])
def test_inlined_functions_are_accurate_over_all_of_float64(name):
    function, count = getattr(torch, name), 2**16
    every_kind = torch.from_numpy(np.random.default_rng(0).integers(-(2**63), 2**63, count)).view(
        torch.double
    )
    every_kind[:7] = torch.tensor([0, 1, -1, torch.inf, -torch.inf, torch.nan, 5e-324], dtype=torch.double)
    x = torch.stack([every_kind, *(torch.linspace(-end, end, count, dtype=torch.double) for end in (750, 2))])
    result = fuse({"f": function}, x)(x)["f"]
    torch.testing.assert_close(result, function(x), rtol=7e-16, atol=1e-323, equal_nan=True)


def test_scratch_space_too_large_for_the_stack():
    x = torch.rand(LEARNERS, 1500, generator=torch.Generator().manual_seed(0))

    def function(x):
        square = (x[:, None] * x[..., None]).cumsum(2)  # 9 MB
        return square[:, -1] + square[:, :, 0]

    torch.testing.assert_close(fuse({"f": function}, x)(x)["f"], function(x), rtol=1e-4, atol=1e-4)
