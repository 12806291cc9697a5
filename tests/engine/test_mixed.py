"""Kernels that leave some operators to torch, against eager torch."""

import pytest
import torch
import torch.nn.functional as F
from harness import Apply
from support import assert_same_state
from test_windows import normal, with_gradients
from torch import nn

from dopatorch import envs
from dopatorch.agents import DQN
from dopatorch.core import populate, repeat
from dopatorch.core.population import precision
from dopatorch.engine import choose
from dopatorch.engine.choose import choose_engine
from dopatorch.errors import SettingError
from dopatorch.nn import Raw
from dopatorch.training.simulation import Simulation


def in_a_loop(x):
    def once(_):
        before = x * 2
        x.copy_(torch.linalg.qr(x).R + before.tanh())

    repeat(torch.full((len(x),), 3), once)
    return x


def written_in_place(x):
    z = torch.complex(x, x.flip(1))
    before = z.real + 1
    z[:, 1:] *= z[:, :1].conj()
    z.real.add_(before)
    return before + z.real + z.conj().imag.clone()


FUNCTIONS = {
    "several results of one shape": lambda x: torch.cat([*torch.linalg.qr(x)], 1),
    "the gradient of a Fourier transform": with_gradients(lambda x: torch.fft.rfft(x[1:].mT).abs()),
    "half precision": lambda x: (x.bfloat16() * 3).double() + x,
    "after a product": lambda x: torch.linalg.svdvals((x.repeat(1, 8, 1) @ x.repeat(1, 1, 8)).tanh()),
    "in a loop": in_a_loop,
    "written in place": written_in_place,
}


def applying(functions, *inputs):
    program = populate(Apply(functions, inputs), range(len(inputs[0])))
    for held, x in zip(program.inputs(), inputs):
        held.copy_(x)
    return program


def assert_mixed_as_in_torch(functions, *inputs, threads=1):
    program = applying(functions, *inputs)
    engine = choose_engine(program, "auto", threads)
    assert engine.name == "mixed"
    engine.advance(2)
    for name, function in functions.items():
        expected = function(*(x.clone() for x in inputs))
        torch.testing.assert_close(getattr(program, f"out {name}"), expected, msg=name)


def test_operators_that_are_not_fused_give_torchs_results(caplog):
    assert_mixed_as_in_torch(FUNCTIONS, normal(0, 4, 4))
    assert "test_mixed.py" in caplog.text


def test_large_products_go_to_blas_only_if_cores_would_be_idle(monkeypatch, caplog):
    monkeypatch.setattr(choose, "MATRIX_WORK", 100)
    layers = with_gradients(lambda x, kernel: F.conv2d(x, kernel).flatten(1).tanh() @ x.flatten(1)[:, :18].T)
    inputs = normal(0, 5, 2, 4, 4), normal(1, 2, 2, 2, 2)
    assert choose_engine(applying({"layers": layers}, *inputs), "auto", threads=3).name == "fused"
    assert_mixed_as_in_torch({"layers": layers}, *inputs, threads=12)
    assert "BLAS" in caplog.text


def test_many_learners_run_eagerly_and_engine_fused_refuses():
    program = applying({"values": torch.linalg.svdvals}, torch.rand(choose.FEW + 1, 2, 2))
    assert choose_engine(program).name == "eager"
    with pytest.raises(SettingError, match="is not fused"):
        choose_engine(program, "fused")


def test_torchs_error_comes_through_the_kernel():
    program = applying({"values": lambda x: torch.linalg.svdvals(x)}, normal(0, 2, 2))
    engine = choose_engine(program)
    program.in0[1] = torch.nan
    with pytest.raises(torch.linalg.LinAlgError, match="test_mixed.py"):
        engine.advance(1)


class Spectral(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = nn.Linear(inputs, 6)
        self.head = nn.Linear(4, outputs)

    def forward(self, x):
        return self.head(torch.fft.rfft(self.first(x)).abs())


@pytest.mark.slow
def test_a_network_with_such_an_operator_learns_as_it_does_eagerly():
    with precision(torch.float64):
        learner = Simulation(DQN(Raw(), value=Spectral, batch=4), envs.CartPole())
        mixed, eager = (populate(learner, range(3)) for _ in range(2))
        for program, wanted, name in [(mixed, "auto", "mixed"), (eager, "eager", "eager")]:
            program.run_until(100)
            engine = choose_engine(program, wanted)
            engine.advance(40)
            assert engine.name == name
    assert_same_state(mixed, eager)
