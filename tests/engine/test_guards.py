"""Code that would trace wrongly is never fused, and code that mixes learners is refused."""

import cProfile
import itertools
import random

import numpy as np
import pytest
import torch

import dopatorch
from dopatorch.agents import Sarsa
from dopatorch.core import Part, Stream, populate, repeat, shared, state
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.program import Program
from dopatorch.engine.verdicts import NeedsPython
from dopatorch.envs import Cliff
from dopatorch.errors import SettingError

CALLS, SEEN, LOOSE, TICKS = 0, [], torch.zeros(1, 4), itertools.count()


class Probe(Program):
    tally = 0

    def __init__(self, body):
        super().__init__()
        self.body, self.count, self.log = body, 0, []
        self.generator = np.random.default_rng(0)
        self.x, self.table, self.random = state(torch.zeros(4)), shared(torch.ones(4)), Stream()
        self.plain = torch.ones(1, 4)

    def initialise(self):
        self.x.copy_(self.random.uniform(4))

    def begin_episode(self):
        self.phase.fill_(1)

    def step(self):
        self.body(self)
        return {}

    def end_episode(self):
        return {}


def attribute_counter(self):
    self.count += 1
    if self.count % 100 == 0:
        self.x.zero_()


def global_counter(self):
    global CALLS
    CALLS += 1
    self.x.mul_(0 if CALLS % 1000 == 0 else 1)


def class_counter(self):
    Probe.tally += 1


def rebound(self):
    self.x = self.x + 1


def data_assigned(self):
    self.x.data = self.x + 1


def carried_in_python(self):
    total = [self.x]

    def double(_):
        total[0] = total[0] * 2

    repeat(self.phase + 3, double)
    self.x.copy_(total[0])


UNTRACEABLE = {
    "attribute counter": (attribute_counter, r"guards.py:\d+ changes count in Python"),
    "global counter": (global_counter, "changes CALLS"),
    "class counter": (class_counter, "Probe.tally"),
    "own list": (lambda self: self.log.append(1), "changes log"),
    "global list": (lambda self: SEEN.append(1), "uses SEEN"),
    "iterator": (lambda self: self.x.mul_(next(TICKS) < 10**6), "uses TICKS"),
    "random": (lambda self: self.x.mul_(random.random() < 2), "uses random.random"),
    "numpy": (lambda self: self.x.mul_(np.random.random() < 2), "uses np.random.random"),
    "generator": (lambda self: self.x.mul_(self.generator.random() < 2), "uses generator"),
    "torch's generator": (lambda self: self.x.add_(torch.rand_like(self.x)), "own random numbers"),
    "dropout": (lambda self: self.x.copy_(torch.nn.functional.dropout(self.x)), "own random numbers"),
    "rebound": (rebound, "changes x in Python"),
    "data": (data_assigned, "assigns to .data"),
    "plain attribute": (lambda self: self.x.add_(self.plain), "not registered"),
    "global tensor": (lambda self: self.x.add_(LOOSE), "not registered"),
    "shared write": (lambda self: self.table.add_(1), "writes to the shared tensor table"),
    "branch": (lambda self: self.x.add_(1 if self.x.sum() > 2 else 0), "branches on a tensor"),
    "mask": (lambda self: self.x.add_(self.x[self.x > 0.5].sum()), "takes a shape"),
    "tolist": (lambda self: self.x.add_(self.x.tolist()[0][0]), "into Python"),
    "to numpy": (lambda self: self.x.add_(float(self.x.numpy().sum())), "into Python"),
    "from a list": (lambda self: self.x.add_(torch.tensor([self.x[0, 0]])), "into Python"),
    "loop": (carried_in_python, "changes total in Python"),
}


@pytest.mark.parametrize(("body", "reason"), UNTRACEABLE.values(), ids=UNTRACEABLE)
def test_what_would_trace_wrongly_is_never_fused(body, reason):
    program = populate(Probe(body), range(3))
    before = program.x.clone()
    with pytest.raises(SettingError, match=reason):
        choose_engine(program, "fused")
    with pytest.raises(NeedsPython, match=reason):
        choose_engine(program, "auto")
    assert program.x.equal(before)
    assert program.table.equal(torch.ones(4))


@pytest.mark.parametrize(("learners", "engine"), [(3, "mixed"), (33, "eager")])
def test_a_missing_operator_is_left_to_torch_and_the_line_is_named(caplog, learners, engine):
    program = populate(Probe(lambda self: self.x.copy_(torch.special.i0e(self.x))), range(learners))
    assert choose_engine(program).name == engine
    assert "test_guards.py" in caplog.text


MIXING = {
    "mean": lambda x: x - x.mean(),
    "any": lambda x: x * (x > 0.5).any(),
    "first": lambda x: x + x[0],
    "first slice": lambda x: x + x[:1],
    "roll": lambda x: x.roll(1, 0),
    "flat roll": lambda x: x.roll(1),
    "flip": lambda x: x.flip(0),
    "cumsum": lambda x: x.cumsum(0),
    "softmax": lambda x: x.softmax(0),
    "outer": lambda x: (x[:, 0] + x[:, :1]).sum(1, keepdim=True).expand_as(x),
    "gram": lambda x: x @ x.T @ x,
    "permuted": lambda x: x[(torch.arange(len(x)) + 1) % len(x)],
    "reshaped": lambda x: x.T.reshape(x.shape),
    "population size": lambda x: x / len(x),
    "position": lambda x: x + torch.arange(len(x))[:, None],
}


@pytest.mark.parametrize("function", MIXING.values(), ids=MIXING)
def test_mixing_learners_is_refused(function):
    program = populate(Probe(lambda self: self.x.copy_(function(self.x.clone()))), range(5))
    with pytest.raises(SettingError, match="mixes learners"):
        choose_engine(program)


def test_honest_code_is_fused():
    def honest(self):
        rows = torch.arange(len(self.x))
        self.x[rows, self.x.argmax(1)] *= self.x.view(-1)[rows * 4].mul(self.table[0])

    assert isinstance(choose_engine(populate(Probe(honest), range(3))), Fused)


def test_state_that_an_episode_resets_is_not_taken_for_a_constant():
    class Resets(Probe):
        def begin_episode(self):
            super().begin_episode()
            self.x.fill_(2)

    program = populate(Resets(lambda self: self.x[:, 0].add_(self.x[:, 0] * self.x[:, 1])), range(2))
    choose_engine(program, "fused").advance(2)
    assert program.x.tolist() == [[18, 2, 2, 2]] * 2


def test_a_profiler_does_not_disturb_the_guards():
    assert isinstance(cProfile.Profile().runcall(choose_engine, populate(Probe(lambda _: None), [0])), Fused)


def test_a_tensor_without_a_learner_axis_is_not_guessed_to_be_shared():
    class Vague(Part):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Buffer(torch.ones(4))

    with pytest.raises(SettingError, match="table has shape"):
        populate(Vague(), range(4))


def test_a_part_that_was_changed_after_it_was_made_is_refused():
    agent = Sarsa()
    agent.alpha.fill_(0.9)
    with pytest.raises(SettingError, match="replace"):
        dopatorch.train(agent, Cliff())
