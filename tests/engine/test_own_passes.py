"""In a user's loop each learner makes its own passes and no more, whatever runs it."""

import card
import pytest
import torch

from dopatorch.core import Stream, populate, repeat, repeat_while, select, state
from dopatorch.core.part import learner_tensors
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.eager import Eager
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.gpu.card import on_card
from dopatorch.engine.lockstep import Lockstep
from dopatorch.engine.program import Program
from dopatorch.errors import SettingError
from dopatorch.learning.buffers import Rollout

MOST, STEPS, LEARNERS = 4, 2, 33


class Looper(Program):
    def __init__(self, body):
        super().__init__()
        self.body = body
        self.n = state(0)
        self.x = state(torch.zeros(12, MOST))
        self.random = Stream()
        self.memory = Rollout(torch.zeros(1), MOST)

    def begin_episode(self):
        self.phase.fill_(1)

    def step(self):
        self.body(self, repeat, repeat_while, self.memory.for_each)
        return {}

    def end_episode(self):
        return {}


def careless(self, repeat, repeat_while, for_each):
    """No body looks at whose pass it is."""
    x, n = self.x, self.n
    rows = torch.arange(len(n))
    total, place, left, going = torch.zeros_like(x[:, 0]), torch.zeros_like(n), n.clone(), n > 0
    cursor = MOST - n

    def write(i):
        x[:, 0].add_(1)
        x.permute(2, 1, 0)[:, 1].add_(i)
        x[:, 2].scatter_(1, i[:, None], i[:, None] + 1.0)
        x[:, 3].scatter_add_(1, cursor[:, None], total[:, :1] + 1)  # out of range after the last pass
        x[rows, 4, cursor] += x[:, 0, torch.tensor([-1, 0, 1])].sum(1)
        x.flatten(1).index_add_(1, torch.tensor([5 * MOST]), total[:, :1] + 1)
        torch.add(total, torch.stack([i, i]).add_(1).sum(0)[:, None], out=total)
        x[:, 6] += self.random.integers(9, MOST)
        x[:, 11, 0] = x[:, 0].sum(1)
        cursor.add_(1)
        left.sub_(1)
        i.add_(1)

    def count():
        going.copy_(place + 1 < 2 * n)
        place.add_(1)

    repeat(left, write)
    repeat(n, lambda i: repeat(MOST - i, lambda j: x[:, 7].add_(j[:, None] + 1)), 2)
    repeat_while(going, count, 5)
    x[:, 8] += total
    x[:, 9] += place[:, None]
    self.memory.count.copy_(n)
    for_each(lambda item, real: x[:, 10].add_(item[:, None] + 1))


def population(body, learners):
    program = populate(Looper(body), range(learners))
    program.n.copy_(torch.arange(learners) * 3 % (MOST + 1))
    return program


def by_plain_loops(learner):
    def plain_repeat(times, body, limit=None):
        for index in range(int(times)):
            body(torch.tensor([index]))

    def plain_while(going, body, limit):
        while going and limit:
            body()
            limit -= 1

    def plain_for_each(visit):
        plain_repeat(learner.memory.count, lambda index: visit(learner.memory.at(index), None))

    for _ in range(STEPS):
        learner.phase.fill_(1)
        learner.body(learner, plain_repeat, plain_while, plain_for_each)
    return learner_tensors(learner)


@pytest.fixture(scope="module")
def recording():
    return choose_engine(population(careless, 3), "fused").recording


@pytest.mark.parametrize(
    ("engine", "learners"),
    [
        ("alone", 5),
        ("lanes", LEARNERS),
        ("gpu", LEARNERS),
        ("lockstep", 3),
        *(("eager", k) for k in (2, 3, 4, 11)),
    ],
)
def test_each_learner_makes_its_own_passes(engine, learners, recording, monkeypatch):
    program = population(careless, learners)
    expected = [by_plain_loops(select(program, [k])) for k in range(learners)]
    if engine == "gpu":
        if not torch.cuda.is_available():
            card.install(monkeypatch)
        (program,) = on_card([program])
        runner = choose_engine(program, "fused")
    elif engine in ("eager", "lockstep"):
        runner = Eager(program) if engine == "eager" else Lockstep(program)
    else:
        runner = Fused(program, recording)
    if engine == "lanes":
        runner.widen()
        assert "lanes" in runner.kernels
    runner.advance(STEPS)
    for name, found in learner_tensors(program).items():
        assert found.cpu().tolist() == [each[name][0].tolist() for each in expected], name


@pytest.mark.parametrize("engine", ["auto", "eager"])
@pytest.mark.parametrize(
    "make",
    [lambda n: torch.zeros(()), lambda n: torch.stack([n, n]), lambda n: torch.stack([n, n], 1).view(-1)],
    ids=["no learner axis", "learner second", "flattened"],
)
def test_a_write_that_belongs_to_no_one_learner_is_refused(make, engine):
    def body(self, repeat, *_):
        carried = make(self.n)
        repeat(self.n, lambda _: carried.add_(1))

    with pytest.raises(SettingError, match=r"own_passes.py:\d+ .* learner as its first axis"):
        choose_engine(population(body, 2), engine)


def test_an_idle_lane_neither_divides_by_zero_nor_counts_an_inner_loop():
    def body(self, repeat, *_):
        def share(i):
            self.x[:, 0, 0] += 12 // (self.n - i)
            repeat(torch.where(i < self.n, 1, 2**62), lambda _: self.x[:, 0, 1].add_(1))

        repeat(self.n, share)

    program = population(body, LEARNERS)
    program.n += 1
    runner = choose_engine(select(program, [0]), "fused")
    runner = Fused(program, runner.recording)
    runner.widen()
    assert "lanes" in runner.kernels
    runner.advance(1)
    assert program.x[:, 0, :2].tolist() == [[sum(12 // (k + 1) for k in range(n)), n] for n in program.n]
