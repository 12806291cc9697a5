"""What the tests of budgets, evaluation, transfer and callbacks share."""

import itertools
import os
import signal
from pathlib import Path

import pandas as pd
import pytest
import torch

from dopatorch.agents import QLearning
from dopatorch.envs import Maze
from dopatorch.training.run import Run

MAZE = Maze(text=["S..", ".#.", "..G"])
COMMAND = ("experiment=cliff", "agent=sarsa", "seeds=3", "max_steps=60", "figures=[]", "measures=[]")


class Branching(QLearning):
    """The same rule, with a branch that keeps it from running with other learners."""

    def update(self, here, transition, there):
        if transition.reward.item() > 1e9:
            raise AssertionError
        return super().update(here, transition, there)


def tables(results):
    return torch.cat([results.learner(k).agent.value.table for k in range(results.size)])


def assert_same_runs(ours, theirs, names=("episodes", "learners", "trace")):
    for name in names:
        frames = (pd.read_parquet(Path(each) / f"{name}.parquet") for each in (ours, theirs))
        pd.testing.assert_frame_equal(*frames, check_exact=True)


def interrupted(command, chunks, *arguments):
    """Run the command in short chunks, and stop it with a signal after so many."""
    advance = Run.advance
    count = itertools.count(1)

    def chunk(run):
        advance(run, 37)
        if next(count) == chunks:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "advance", chunk)
        assert command(*arguments)[0] == 128 + signal.SIGTERM
