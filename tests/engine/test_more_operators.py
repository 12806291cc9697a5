"""Order statistics, special functions, matrices, masks, distributions and cells, against eager torch."""

import math

import pytest
import torch
import torch.nn.functional as F
from harness import LEARNERS, Apply, fuse
from torch import distributions

from dopatorch.core import populate
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.fused.trace import trace
from dopatorch.engine.lockstep import MaskedState
from dopatorch.engine.verdicts import NeedsPython

slow = pytest.mark.slow


def normal(*shape, seed=0):
    return torch.randn(LEARNERS, *shape, dtype=torch.double, generator=torch.Generator().manual_seed(seed))


def require_agreement(functions, *inputs, **tolerance):
    expected = {name: function(*(x.clone() for x in inputs)) for name, function in functions.items()}
    actual = fuse(functions, *inputs, lanes=True)(*inputs)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)


def ties_and_nan(*shape):
    x = normal(*shape).mul(2).round()
    x[1, 0, 1::3] = math.nan
    x[2, 0, :2] = -math.inf
    x[2, 1] = math.nan
    return x


@slow
@pytest.mark.parametrize("length", [6, 7, 300])
def test_order_statistics(length):
    functions = {
        "sort": lambda x: x.sort(dim=2, descending=True, stable=True).indices,
        "median": lambda x: torch.stack(x.median(2), 1),
        "nanmedian": lambda x: x.nanmedian(2).values,
        "kthvalue": lambda x: x.kthvalue(4, 2).values,
        "mode": lambda x: x.nan_to_num(9).mode(2).values,
        "cummax": lambda x: torch.stack(x.cummax(2), 1),
        "cummin": lambda x: torch.stack(x.cummin(1), 1),
        "logcumsumexp": lambda x: (x * 300).logcumsumexp(2),
        "searchsorted": lambda x: torch.searchsorted(x.sort(2).values, x),
        "from the right": lambda x: torch.searchsorted(torch.arange(-2.0, 3), x, side="right"),
    }
    require_agreement(functions, ties_and_nan(2, length))


@slow
@pytest.mark.parametrize("include_self", [True, False])
def test_scatter_reduce(include_self):
    functions = {
        how: lambda x, i, how=how: x[:, 0].scatter_reduce(1, i, x[:, 1], how, include_self=include_self)
        for how in ("sum", "prod", "mean", "amax", "amin")
    }
    require_agreement(functions, normal(2, 6), normal(6).abs().mul(2).long() % 6)


@slow
@pytest.mark.parametrize("dtype", [torch.float, torch.double])
def test_special_functions(dtype):
    edges = [0.0, -0.0, 1.0, -1.0, -2.0, 1e-30, 1e-42, 1e9, math.inf, math.nan, 1 - 2**-24]
    x = torch.cat([normal(20) * 5, normal(20).tanh(), torch.tensor(edges).expand(LEARNERS, -1)], 1)
    functions = {
        "digamma": torch.digamma,
        "trigamma": lambda x: x[:, :40].double().polygamma(1),
        "polygamma": lambda x: x[:, :40].double().polygamma(2),
        "erfinv": torch.erfinv,
        "i0": lambda x: x[:, :40].i0(),
        "frexp": lambda x: torch.stack(x.frexp(), 1),
        "nextafter": lambda x: x.nextafter(x.flip(1)) - x,
        "fmax": lambda x: x.fmax(x.flip(1)),
        "angle": torch.angle,
    }
    require_agreement(functions, x.to(dtype), rtol=1e-8 if dtype == torch.double else 1e-5, atol=0)


def positive(x):
    return x @ x.mT + torch.eye(x.shape[-1])


MATRIX_FUNCTIONS = {
    "solve": lambda x: torch.linalg.solve(x, x[..., 0, :].cos()),
    "cholesky": lambda x: torch.linalg.cholesky(positive(x)),
    "inv": torch.linalg.inv,
    "solve on the right": lambda x: torch.linalg.solve(x, x[..., :2, :].cos(), left=False),
    "slogdet": lambda x: torch.linalg.slogdet(x)[1] * torch.linalg.slogdet(x)[0],
    "det": torch.linalg.det,
    "matrix_exp": torch.linalg.matrix_exp,
    "cdist": lambda x: torch.cdist(x, x.flip(-1)) + torch.cdist(x, x * 2, 1) + torch.cdist(x, -x, math.inf),
}


@slow
@pytest.mark.parametrize("size", [1, 4, 19])
@pytest.mark.parametrize("name", MATRIX_FUNCTIONS)
def test_functions_of_a_matrix_and_their_gradients(name, size):
    function = MATRIX_FUNCTIONS[name]

    def slope(x):
        with torch.enable_grad():
            leaf = x.detach().requires_grad_()
            result = function(leaf)
            return torch.autograd.grad(result, leaf, result.tanh())[0]

    functions = {"value": function, "slope": slope, "transposed": lambda x: slope(x.mT)}
    require_agreement(functions, normal(size, size), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: torch.linalg.solve(x, x[:, 0]), torch.linalg.LinAlgError),
        (lambda x: (torch.linalg.inv(x), x)[1], torch.linalg.LinAlgError),  # though nothing reads it
        (lambda x: torch.linalg.cholesky(x - 0.25), torch.linalg.LinAlgError),
        (lambda x: distributions.Normal(0, x[:, 0, 0] - 0.5).log_prob(x[:, 0, 1]), ValueError),
        (lambda x: distributions.Exponential(1.0).log_prob(x[:, 0, 0] - 0.5), ValueError),
    ],
)
def test_what_torch_refuses_raises_and_names_its_line(function, error):
    x = torch.eye(2).repeat(LEARNERS, 1, 1)
    run = fuse({"f": function}, x)
    torch.testing.assert_close(run(x)["f"], function(x))
    x[1] = torch.tensor([0.1, 0.7])
    with pytest.raises(error):
        function(x)
    with pytest.raises(error, match=rf"test_more_operators.py:{function.__code__.co_firstlineno}:"):
        run(x)


@slow
@pytest.mark.parametrize("size", [3, 5, 7])
def test_a_check_among_many_live_vectors(size):
    """With AVX-512, LLVM 22.1 compiles the check of five rows wrongly."""
    require_agreement(
        {"f": torch.cholesky_inverse}, torch.linalg.cholesky(positive(normal(2, size, size))).float()
    )


def test_a_matrix_may_be_singular_until_it_is_solved():
    program = populate(Apply({"f": torch.linalg.inv}, [torch.eye(2)[None]]), range(LEARNERS))
    program.in0.zero_()
    engine = choose_engine(program, "fused")
    program.in0.copy_(4 * torch.eye(2))
    engine.advance(1)
    assert getattr(program, "out f").equal(torch.eye(2).repeat(LEARNERS, 1, 1) / 4)


def test_updates_through_masks_and_out():
    def increment(x, y):
        x[x > 0] += 1
        x[y[..., 0] > 0] *= torch.arange(4)
        return x

    def assign(x, y):
        low = x < y
        x[~low] = (2 * y[~low] - x[~low]).clamp(min=-1)
        return x

    def read_before_written(x, y):
        chosen = y > 0
        before = x[chosen]
        x.neg_()
        x[chosen] = torch.exp(before)
        return x

    def out(x, y):
        torch.add(x, y, alpha=2, out=x)
        torch.matmul(x, y.mT * 1, out=y[..., :2])
        torch.max(x * 1, 2, out=(x[..., 0], torch.empty(x.shape[:2], dtype=torch.long)))
        return x + y

    functions = {each.__name__: each for each in (increment, assign, read_before_written, out)}
    require_agreement(functions, normal(2, 4), normal(2, 4, seed=1))


def test_in_lockstep_a_write_through_out_spares_idle_learners():
    program = populate(Apply({}, [torch.ones(1, 2)]), range(LEARNERS))
    with MaskedState(program, torch.tensor([True, False, True])):
        torch.add(program.in0 * 2, 1, out=program.in0)
    assert program.in0.tolist() == [[3, 3], [1, 1], [3, 3]]


def other_mask(x):
    x[x > 0] = x[x < 0]
    return x


def changed_mask(x):
    mask = x > 0
    before = x[mask]
    mask.logical_not_()
    x[mask] = before
    return x


def by_position(x):
    x[x > 0] += torch.tensor([1.0, 2.0])
    return x


def counted(x):
    return x * len(x[x > 0])


def summed(x):
    return x + x[x > 0].sum()


@pytest.mark.parametrize("function", [other_mask, changed_mask, by_position, counted, summed])
def test_what_depends_on_the_shape_of_a_selection_runs_in_python(function):
    x = torch.tensor([[1.0, -2.0, -3.0, 4.0]])
    program = populate(Apply({"f": function}, [x]), range(1))
    with pytest.raises(NeedsPython):
        choose_engine(program)


def unit(x):
    return x.sigmoid()


def count(x):
    return x.abs().round()


DENSITIES = {
    "Bernoulli": lambda a, b, x: distributions.Bernoulli(logits=a).log_prob((x > 0).double()),
    "Beta": lambda a, b, x: distributions.Beta(a, b).log_prob(unit(x)),
    "Binomial": lambda a, b, x: distributions.Binomial(9, unit(a)).log_prob(count(x)),
    "Categorical": lambda a, b, x: distributions.Categorical(logits=a).log_prob(x.argmax(-1)),
    "Cauchy": lambda a, b, x: distributions.Cauchy(a, b).log_prob(x),
    "Dirichlet": lambda a, b, x: distributions.Dirichlet(a).log_prob(x.softmax(-1)),
    "Exponential": lambda a, b, x: distributions.Exponential(a).log_prob(x.abs()),
    "Gamma": lambda a, b, x: (
        distributions.Gamma(a, b).log_prob(x.abs()) + distributions.Gamma(a, b).entropy()
    ),
    "Geometric": lambda a, b, x: distributions.Geometric(unit(a)).log_prob(count(x)),
    "Gumbel": lambda a, b, x: distributions.Gumbel(a, b).log_prob(x),
    "HalfNormal": lambda a, b, x: distributions.HalfNormal(a).log_prob(x.abs()),
    "Laplace": lambda a, b, x: distributions.Laplace(a, b).log_prob(x),
    "LogNormal": lambda a, b, x: distributions.LogNormal(a, b).log_prob(x.abs()),
    "MixtureSameFamily": lambda a, b, x: distributions.MixtureSameFamily(
        distributions.Categorical(a), distributions.Normal(a, b)
    ).log_prob(x[..., 0]),
    "MultivariateNormal": lambda a, b, x: distributions.MultivariateNormal(
        a, b.diag_embed() + a[..., None] * a[..., None, :]
    ).log_prob(x),
    "NegativeBinomial": lambda a, b, x: distributions.NegativeBinomial(a, unit(b)).log_prob(count(x)),
    "Normal": lambda a, b, x: (
        distributions.Normal(a, b).log_prob(x) + distributions.Normal(a, b).icdf(unit(x))
    ),
    "OneHotCategorical": lambda a, b, x: distributions.OneHotCategorical(a).log_prob(
        F.one_hot(x.argmax(-1), 4).double()
    ),
    "Poisson": lambda a, b, x: distributions.Poisson(a).log_prob(count(x)),
    "StudentT": lambda a, b, x: distributions.StudentT(a, b).log_prob(x),
    "Uniform": lambda a, b, x: distributions.Uniform(-a, b + 1).log_prob(unit(x)),
    "VonMises": lambda a, b, x: distributions.VonMises(a, b).log_prob(x),
    "Weibull": lambda a, b, x: distributions.Weibull(a, b).log_prob(x.abs()),
    "divergence": lambda a, b, x: distributions.kl_divergence(*map(distributions.Categorical, (a, b))),
}


@pytest.mark.parametrize(
    "name", [x if x == "Categorical" else pytest.param(x, marks=slow) for x in DENSITIES]
)
def test_log_densities_and_their_gradients(name):
    def value_and_slope(a, b, x):
        with torch.enable_grad():
            leaf = a.detach().requires_grad_()
            result = DENSITIES[name](leaf, b, x)
            (slope,) = torch.autograd.grad(result, leaf, torch.ones_like(result))
        return torch.cat([result.detach().view(len(a), -1), slope], 1)

    require_agreement({name: value_and_slope}, normal(4).exp(), normal(4, seed=1).exp(), normal(4, seed=2))


@slow
@pytest.mark.parametrize("dtype", [torch.float, torch.double])
@pytest.mark.parametrize("layer", ["GRUCell", "LSTMCell", "RNNCell", "GRU", "LSTM", "RNN"])
def test_recurrent_layers_and_their_gradients(layer, dtype):
    module = getattr(torch.nn, layer)(4, 5, dtype=dtype).requires_grad_(False)
    shapes = {name: x.shape for name, x in module.named_parameters()}

    def value_and_slope(x, *weights):
        with torch.enable_grad():
            leaves = [each[0].detach().requires_grad_() for each in weights]
            result = torch.func.functional_call(module, dict(zip(shapes, leaves)), x[0])[0]
            slopes = torch.autograd.grad(result, leaves, result.cos())
        return torch.cat([each.detach().flatten() for each in (result, *slopes)])[None]

    inputs = [normal(*shape, seed=k)[:1].to(dtype) for k, shape in enumerate([(3, 4), *shapes.values()])]
    program = populate(Apply({"f": value_and_slope}, inputs), range(1))
    recording = trace(program)
    assert not recording.obstacles + recording.errands
    getattr(program, "out f").zero_()
    Fused(program, recording).advance(1)
    torch.testing.assert_close(getattr(program, "out f"), value_and_slope(*inputs))
