"""Runs a trained learner with learning off."""

import logging

import pandas as pd
import torch

from dopatorch.checks import Count, Index, validate
from dopatorch.core import select
from dopatorch.core.copying import copies_whole
from dopatorch.core.generators import Generators
from dopatorch.core.population import precision, reseed
from dopatorch.engine.choose import ONE_AT_A_TIME
from dopatorch.engine.guards.inventory import Inventory
from dopatorch.engine.program import Engine, Phase, Rows
from dopatorch.engine.verdicts import NeedsPython
from dopatorch.progress import progress_bar
from dopatorch.training.history import scalar_columns
from dopatorch.training.individual import Individual
from dopatorch.training.relay import simulation_engine
from dopatorch.training.simulation import Simulation

log = logging.getLogger(__name__)
CHUNK = 10_000
OVERFLOWED = "this learner's numbers have overflowed"


class _Episodes(list[pd.DataFrame]):
    def __bool__(self) -> bool:
        return True

    def add_episodes(self, rows: Rows) -> None:
        self.append(pd.DataFrame(dict(scalar_columns(rows)), copy=True))

    def add_steps(self, rows: Rows) -> None:
        """None are watched."""


def evaluate(learner: Simulation, episodes: Count = 100, seed: Index = 0) -> pd.DataFrame:
    """Further episodes of a learner from `Results.learner`, in which its weights do not change.

    It follows its policy as that stands, exploration included. `seed` gives it fresh random numbers.
    """
    validate(evaluate, learner, episodes, seed)
    frozen = select(learner, [0]) if copies_whole(learner) else learner
    before = Inventory(learner)
    rows = _Episodes()
    try:
        if frozen.overflowed:
            raise OverflowError(OVERFLOWED)
        frozen.frozen = True
        frozen.budget = None
        frozen.watched.zero_()
        reseed(frozen, torch.tensor([seed]), "evaluation")
        frozen.phase.fill_(Phase.STOPPED)
        frozen.run_until(int(learner.episode[0]) + episodes)
        with precision(frozen.precision), progress_bar(episodes, "Evaluating", "episode") as bar:
            engine = _engine(frozen, seed)
            while frozen.phase != Phase.STOPPED:
                engine.advance(CHUNK, rows)
                bar.update(int(frozen.episode - frozen.episodes) + episodes - bar.n)
        if frozen.overflowed:
            raise OverflowError(OVERFLOWED)
    finally:
        before.restore()
    return pd.concat(rows, ignore_index=True).drop(columns="learner").assign(episode=range(episodes))


def _engine(learner: Simulation, seed: int) -> Engine:
    learner.read_only = True
    try:
        return simulation_engine(learner)
    except NeedsPython as reason:
        learner.read_only = False  # Python has ways to write that no operator shows
        log.warning(ONE_AT_A_TIME, reason)
        return Individual(learner, Generators(~seed))  # no run has a seed below 0
