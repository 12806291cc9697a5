"""Loops that skip their silent rows, short rows that go end to end, and what else suits spiking cells."""

import math
from functools import partial

import pytest
import torch
from harness import LEARNERS, fuse
from support import assert_fused_equals_eager
from test_gpu import applying, assert_same_as_cpu, assert_same_step, crowd, stand_in  # noqa: F401
from test_promise import rat

from dopatorch.core import Gradient, populate
from dopatorch.core.tensors import pick_row, pick_rows
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused import schedule
from dopatorch.engine.fused.ir import stores
from dopatorch.engine.fused.rows import end_to_end
from dopatorch.engine.fused.silence import stops
from dopatorch.engine.fused.vectorise import computed
from dopatorch.envs import Arena
from dopatorch.nn import PlaceCells
from dopatorch.training.simulation import Simulation

ROWS, WIDTH, TABLE = 37, 8, 20


def read(phi, table, rows):
    return Gradient(rows, phi).dot(table)


def teach(phi, table, rows):
    gradient = Gradient(rows, phi)
    return gradient.times(1 - gradient.touched(table)).add_to(table)


FUNCTIONS = {
    "read": read,
    "teach": teach,
    "scaled": lambda phi, table, rows: Gradient(rows, phi).times(table[:, 0, 0]).values,
    "plain": lambda phi, table, rows: (Gradient(rows, phi).touched(table) * phi).sum((1, 2)),  # 0 × ∞ is NaN
}


def inputs(last, dtype=torch.float32):
    """Whole numbers, whose sums are exact. Each learner's activity ends sooner than the one's before."""
    generator = torch.Generator().manual_seed(last)
    phi = torch.randint(3, (LEARNERS, ROWS * WIDTH), generator=generator).to(dtype)
    for learner, activity in enumerate(phi):
        end = last // (learner + 1)
        activity[end:] = 0
        activity[:end][-1:] = -2
    table = torch.randint(-9, 9, (LEARNERS, TABLE, WIDTH), generator=generator).to(dtype)
    return phi.view(-1, ROWS, WIDTH), table, torch.randint(TABLE, (LEARNERS, ROWS), generator=generator)


def step_of(program):
    return stores(schedule.cpu_bodies(choose_engine(program, "fused").recording, watching=False)["step"])


@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.float64, marks=pytest.mark.slow)])
def test_every_active_row_counts_however_many_there_are(dtype):
    run = fuse(FUNCTIONS, *inputs(9, dtype), lanes=True)
    for last in range(ROWS * WIDTH + 1):
        phi, table, rows = inputs(last, dtype)
        touched = table[torch.arange(LEARNERS)[:, None], rows]
        taught = table.scatter_add(1, rows[..., None].expand_as(phi), phi * (1 - touched))
        found = run(phi, table, rows)
        assert torch.equal(found["read"], (touched * phi).sum((1, 2)))
        assert torch.equal(found["teach"], taught)
        assert torch.equal(found["scaled"], phi * table[:, :1, :1])


@pytest.mark.parametrize(("name", "loops"), [("read", 1), ("teach", 1), ("scaled", 1), ("plain", 0)])
def test_which_loops_stop_early(name, loops):
    assert sum(bool(stops(x)) for x in step_of(applying({name: FUNCTIONS[name]}, *inputs(9)))) == loops


def test_odd_numbers_mean_what_they_do_in_torch():
    phi, table, rows = inputs(30)
    phi[0, 20, 3], phi[1, 30, 0] = math.nan, -0.0
    table[1, rows[1, -1]], table[2, rows[2, -1]] = math.inf, -0.0
    expected = {name: function(phi, table.clone(), rows) for name, function in FUNCTIONS.items()}
    found = fuse(FUNCTIONS, phi, table, rows)(phi, table, rows)
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(found["teach"][2].signbit(), expected["teach"][2].signbit())
    assert_same_step(applying(FUNCTIONS, *inputs(30)), team=8)


def test_a_bad_index_in_a_silent_row_is_reported():
    phi, table, rows = inputs(9)
    run = fuse({"read": read}, phi, table, rows)
    rows[0, -1] = TABLE
    with pytest.raises(IndexError):
        run(phi, table, rows)


def test_a_silent_feature_keeps_its_gradient():
    phi, table, rows = inputs(9)
    slope = torch.func.grad(lambda phi: read(phi, table, rows).sum())(phi)
    assert torch.equal(slope, Gradient(rows, phi).touched(table))


@pytest.mark.parametrize("count", [2, 5, 11])
def test_picked_rows_end_to_end(count):
    def deep(table, rows, x):
        picked = Gradient(rows, x).touched(table) + rows[..., None] * torch.arange(WIDTH) / 100
        return (picked * x).exp().tanh()

    _, table, rows = inputs(count)
    arguments = table / 9, rows[:, :count], table[:, :count] / 7
    assert any(map(end_to_end, step_of(applying({"deep": deep}, *arguments))))
    torch.testing.assert_close(fuse({"deep": deep}, *arguments)(*arguments)["deep"], deep(*arguments))


def test_indices_that_were_checked_are_stored_as_they_were():
    def listed(table, lists, choice, wraps=False):
        rows = pick_row(lists, choice)
        found = table[torch.arange(len(table))[:, None], rows] if wraps else pick_rows(table, rows)
        return torch.cat([found, rows[..., None].expand(-1, -1, 3)], 2)

    table = inputs(9)[1].long()
    lists = torch.randint(TABLE, (LEARNERS, 4, 18), generator=torch.Generator().manual_seed(0))
    for wraps in (False, True):
        function, arguments = partial(listed, wraps=wraps), (table, lists - 9 * wraps, torch.arange(LEARNERS))
        found = fuse({"listed": function}, *arguments)(*arguments)["listed"]
        assert torch.equal(found, function(*arguments))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_exp_after_a_clamp_takes_fewer_operations_and_gives_the_same_bits(dtype):
    functions = {
        "moderate": lambda x: (-x.clamp(-86, 86)).exp(),
        "usual": lambda x: (-x.clamp(min=-86).clamp(max=86)).exp(),
        "wide": lambda x: x.clamp(-200, 200).exp(),
        "changed": lambda x: x.clamp(-1, 1).mul_(200).exp(),
    }
    x = torch.linspace(-120, 120, 999, dtype=dtype).view(LEARNERS, -1)
    x[:, 0] = torch.tensor([math.nan, math.inf, -math.inf])
    found = fuse(functions, x)(x)
    torch.testing.assert_close(found["moderate"], found["usual"], rtol=0, atol=0, equal_nan=True)
    expected = {name: function(x) for name, function in functions.items()}
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-44, equal_nan=True)
    sizes = {each.buffer.name: len(computed(each.value)) for each in step_of(applying(functions, x))}
    assert sizes["out moderate"] < sizes["out usual"]


@pytest.mark.slow
@pytest.mark.parametrize(("cells", "update"), [(500, "toward_target"), (2000, "semi_gradient")])
def test_a_rat_stops_early_and_is_the_same_everywhere(cells, update):
    agent, env = rat(features=PlaceCells(cells), update=update), Arena(start=(75, 112))
    population = populate(Simulation(agent.replace(), env.replace(), 20), range(2))
    stopping = [store for store in step_of(population) if stops(store)]
    assert any("weight" in load.data.name for store in stopping if store.reduction for load in store.loads)
    assert any("weight" in store.buffer.name for store in stopping)
    assert_fused_equals_eager(agent, env)
    assert_same_as_cpu(crowd(population, 5))
