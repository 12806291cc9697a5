"""Entries of a table that are held in slots have the bits that torch gives them, one addition at a time."""

import math

import pytest
import torch
from support import assert_same_state
from test_gpu import assert_same_as_cpu, stand_in  # noqa: F401

from dopatorch.agents import Sarsa
from dopatorch.core import Stream, populate, select, state
from dopatorch.core.population import precision
from dopatorch.core.tensors import pick, put_row
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused import runner, schedule
from dopatorch.engine.program import Phase, Program
from dopatorch.envs import Maze
from dopatorch.training.simulation import Simulation

LEARNERS, TABLE = 37, 700


class Visits(Program):
    """A ring of places that change in no order. Now and then two that count are the same."""

    def __init__(self, slots=80, more=None):
        super().__init__()
        self.more = more
        self.table = state(torch.linspace(-1, 1, TABLE), finite=False)
        self.places = state(torch.zeros(slots, dtype=torch.int64))
        self.shares = state(torch.zeros(slots))
        self.seen = state(0.0, finite=False)
        self.error = state(0.5, finite=False)
        self.random = Stream()

    def begin_episode(self):
        self.shares.zero_()
        self.seen += self.table[:, 5]
        self.phase.fill_(Phase.STEP)

    def step(self):
        slot = self.random.integers(self.places.shape[1])
        place = self.random.integers(TABLE // 4)
        self.seen.copy_(self.seen / 2 + pick(self.table, place))
        merges = self.random.uniform() < 0.9
        self.shares.masked_fill_((self.places == place[:, None]) & merges[:, None], 0)
        self.shares /= 2
        put_row(self.places, slot, place)
        put_row(self.shares, slot, self.random.uniform())
        terms = torch.where(self.shares != 0, self.shares * self.error[:, None], -0.0)
        if self.more:
            terms = self.more(self, terms)
        self.table.scatter_add_(1, self.places, terms)
        self.seen += pick(self.table, self.random.integers(TABLE // 4))
        self.phase.copy_(Phase.STEP + (self.random.uniform() < 0.02))
        return {}

    def end_episode(self):
        self.phase.fill_(Phase.BEGIN)
        return {}


def is_held(program):
    return bool(schedule.cpu_bodies(choose_engine(program, "fused").recording, watching=False)["leave"])


def assert_torch_agrees(population, chunks, lanes=True):
    eager = choose_engine(select(population, range(LEARNERS)), "eager")
    eager.advance(sum(chunks))
    plain = choose_engine(select(population, range(LEARNERS)), "fused")
    engines = [plain]
    if lanes:
        engines.append(runner.Fused(population, plain.recording))
        engines[1].widen()
        assert engines[1].in_lanes
    for engine in engines:
        for steps in chunks:
            engine.advance(steps)
        assert_same_state(engine.program, eager.program, rtol=0, atol=0)
        assert torch.equal(engine.program.table[1].signbit(), eager.program.table[1].signbit())


@pytest.mark.parametrize(
    ("dtype", "slots"),
    [
        (torch.float, 80),
        pytest.param(torch.float, 128, marks=pytest.mark.slow),
        pytest.param(torch.double, 275, marks=pytest.mark.slow),
    ],
)
def test_held_entries_have_the_bits_of_torch(dtype, slots):
    with precision(dtype):
        population = populate(Visits(slots), range(LEARNERS))
        population.table[1] = -0.0
        population.table[2, ::7] = math.nan
        population.error[3:6] = torch.tensor([math.inf, math.nan, 0.0])
        assert is_held(population)
        assert_torch_agrees(population, [1, 150, 2, 47])


def test_a_bad_place_is_reported():
    population = populate(Visits(), range(2))
    engine = choose_engine(population, "fused")
    engine.advance(9)
    population.places[1, 3:9] = TABLE
    with pytest.raises(IndexError, match=r"test_holding\.py"):
        engine.advance(1)


def second_move(self, terms):
    put_row(self.places, torch.zeros_like(self.phase), self.phase + 3)
    return terms


def other_write(self, terms):
    self.table[:, 9] *= 0.5
    return terms


def own_entries(self, terms):
    return torch.where(terms != 0, terms - self.table.gather(1, self.places) / 8, -0.0)


def all_entries(self, terms):
    self.seen += self.table.amax(1)
    return terms


@pytest.mark.slow
@pytest.mark.parametrize("more", [second_move, other_write, own_entries, all_entries])
def test_other_uses_of_the_table_are_left_alone(more):
    population = populate(Visits(more=more), range(LEARNERS))
    assert not is_held(population)
    assert_torch_agrees(population, [60, 60], lanes=False)


@pytest.mark.slow
def test_a_long_ring_of_traces_is_held_and_has_the_bits_of_a_gpu():
    maze = Maze(text=["S" + "." * 14] + ["." * 15] * 13 + ["." * 14 + "G"])
    population = populate(Simulation(Sarsa(lam=0.9), maze, 300), range(5))
    assert is_held(population)
    assert_same_as_cpu(population)
