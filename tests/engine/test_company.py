"""The user's code that a shipped loop calls makes only its own learner's passes."""

import pytest
import torch
from support import assert_same_state

from dopatorch.agents import A2C, PrioritisedSweeping
from dopatorch.core import Stream, populate, select, state
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.eager import Eager
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.lockstep import Lockstep
from dopatorch.envs import Maze
from dopatorch.nn import MLP, SGD
from dopatorch.training.simulation import Simulation

LEARNERS = 33


class CountedSweeps(PrioritisedSweeping):
    """An overridden method, which knows nothing of idle learners."""

    def build(self, task):
        super().build(task)
        self.backups = state(0)

    def back_up(self, *arguments):
        self.backups += 1
        super().back_up(*arguments)


class Jittery(SGD):
    """An optimiser that draws, and that takes a step whoever's turn it is."""

    def build(self, weight):
        self.random = Stream()

    def forward(self, update):
        change = super().forward(update)
        return change._replace(values=change.values + 0.01 * self.random.uniform(1, 1))


class CountedLoss(A2C):
    def build(self, task):
        super().build(task)
        self.losses = state(0)

    def loss(self, batch):
        self.losses += 1
        return super().loss(batch)


def staggered(agent):
    """Each learner's first rollout ends at a time of its own."""
    program = populate(Simulation(agent, Maze(text=["S.G"]), max_steps=6), range(LEARNERS))
    program.run_until(3)
    if isinstance(agent, A2C):
        program.agent.rollout.count.copy_(torch.arange(LEARNERS) % agent.steps)
    return program


def rollouts(kind, **settings):
    return kind(value=MLP([2]), actor=MLP([2]), steps=3, **settings)


AGENTS = {
    "method": CountedSweeps,
    "optimiser": lambda: rollouts(A2C, optimiser=Jittery()),
    "loss": lambda: rollouts(CountedLoss, optimiser="sgd"),
}


@pytest.mark.parametrize(
    "name", [x if x == "method" else pytest.param(x, marks=pytest.mark.slow) for x in AGENTS]
)
@pytest.mark.parametrize("engine", ["lanes", "eager", "lockstep"])
@torch.no_grad()
def test_a_learner_does_the_same_in_company(name, engine):
    alone = staggered(AGENTS[name]())
    together = select(alone, range(LEARNERS))
    fused = choose_engine(alone, "fused")
    fused.advance(10**6)
    if engine == "lanes":
        runner = Fused(together, fused.recording)
        runner.widen()
        assert "lanes" in runner.kernels
    else:
        runner = Eager(together) if engine == "eager" else Lockstep(together)
    runner.advance(10**6)
    rounding = 0 if engine == "lanes" else 1e-5
    assert_same_state(together, alone, rtol=rounding, atol=rounding)
