"""The decomposed operators assemble for a GPU, and there give the CPU's bits."""

import pytest
import torch
import torch.nn.functional as F
from test_gpu import applying, assert_same_step, stand_in  # noqa: F401
from test_more_operators import normal
from test_windows import with_gradients

from dopatorch.engine.choose import choose_engine
from dopatorch.engine.gpu import kernel, ptx
from dopatorch.engine.gpu.assembler import resources
from dopatorch.engine.gpu.card import on_card
from dopatorch.engine.gpu.runner import FusedOnGpu

pytestmark = pytest.mark.slow


def network(x):
    maps = F.conv2d(x[None, None], x[:4, :4].reshape(4, 1, 2, 2), stride=(1, 2), padding=1)
    return F.max_pool2d(maps, 2) + F.avg_pool2d(maps, 2)


def masked(x):
    x[x > 0] *= 2
    return x


EXACT = {
    "network": with_gradients(network),
    "median": lambda x: x.median(2).values + x.cummax(2).values[..., -2],
    "long sort": lambda x: x.flatten(1).repeat(1, 9).sort(stable=True).indices,
    "searchsorted": lambda x: torch.searchsorted(x.abs().cumsum(2), x),
    "scatter_reduce": lambda x: x.scatter_reduce(2, (x > 0).long(), x, "amax", include_self=False),
    "inv": torch.linalg.inv,
    "cholesky": lambda x: torch.linalg.cholesky(x @ x.mT + torch.eye(6)),
    "masked": masked,
}
WITH_LIBRARY = {
    "special": lambda x: x.digamma() + x.erfinv() + x.logcumsumexp(2),
    "density": lambda x: torch.distributions.Beta(x.exp(), 2).log_prob(x.sigmoid()),
}


@pytest.mark.parametrize("team", [1, 8])
@pytest.mark.parametrize("name", EXACT)
def test_the_gpu_gives_the_cpus_bits(name, team):
    assert_same_step(applying({name: EXACT[name]}, normal(6, 6).float()), team)


@pytest.mark.parametrize("name", EXACT | WITH_LIBRARY)
def test_it_assembles(name):
    program = applying({name: (EXACT | WITH_LIBRARY)[name]}, normal(6, 6).float())
    code = ptx.compiled(kernel.source(choose_engine(program, "fused").recording, watching=False).code)
    assert ".extern" not in code
    assert resources(code).registers <= kernel.REGISTERS


@pytest.mark.parametrize("team", [1, 8])
def test_a_singular_matrix_raises_on_the_gpu(team):
    program = applying({"inv": torch.linalg.inv}, normal(6, 6).float())
    recording = choose_engine(program, "fused").recording
    program.in0[1, 4] = 0
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        FusedOnGpu(*on_card([program]), recording, team=team).advance(1)
