"""Runs a trained learner with learning off."""

import pandas as pd
import torch

from dopatorch.checks import Count, Index, validate
from dopatorch.core import select
from dopatorch.core.population import precision, reseed
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.program import Phase, Rows
from dopatorch.engine.simulation import Simulation
from dopatorch.training.history import scalar_columns

CHUNK = 10_000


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
    frozen, rows, first = select(learner, [0]), _Episodes(), int(learner.episode[0])
    frozen.frozen = True
    frozen.watched.zero_()
    reseed(frozen, torch.tensor([seed]), "evaluation")
    frozen.run_until(first + episodes)
    with precision(frozen.precision):
        engine = choose_engine(frozen)
        while frozen.phase != Phase.STOPPED:
            engine.advance(CHUNK, rows)
    if frozen.overflowed:
        raise OverflowError("this learner's numbers have overflowed")
    return pd.concat(rows, ignore_index=True).drop(columns="learner").assign(episode=range(episodes))
