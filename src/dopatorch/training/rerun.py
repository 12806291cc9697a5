"""Trains some of a run's learners again, and makes sure that they are the same learners."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dopatorch.errors import Unavailable
from dopatorch.training.run import Run
from dopatorch.training.settings import Record, Settings
from dopatorch.training.transfer import renumbered

DIFFERS = "training the learner again gave other {} than the run's, so it cannot stand for it"


def repetition(run: Run, point: int, record: Record = Settings.record, **changes: Any) -> Run:
    """A new run of one grid point, whose learners do what those of the same seeds did in `run`."""
    if run.ended_by == "total_steps":  # some steps belong to an episode after the last whole one
        changes.setdefault("episodes", run.settings.episodes + 1)
    changes.setdefault("evaluation", Settings.evaluation)
    record = dataclasses.replace(record, means=run.settings.record.means)
    settings = dataclasses.replace(run.settings, grid=None, record=record, device="cpu", **changes)
    rerun = Run(lambda _: run.build(run.points[point]), settings)
    first = point * run.settings.seeds + settings.seed - run.settings.seed
    rerun.start_from(renumbered(run.initial, first, settings.seeds))
    return rerun


def require_same_episodes(rerun: Run, stored: Mapping[str, np.ndarray], numbers: Sequence[int]) -> None:
    """Raise unless the rerun's episodes so far are those of the stored learners of these numbers."""
    completed = rerun.column("episode")
    width = completed.max()
    done = np.arange(width) < completed[:, None]
    for column in rerun.history.tables.keys() & stored.keys():
        if stored[column].shape[1] < width:
            raise Unavailable(DIFFERS.format("episodes"))
        old = stored[column][numbers, :width][done]
        new = rerun.history.tables[column][:, :width][done]
        if not np.allclose(new, old, rtol=1e-4, atol=1e-6, equal_nan=True):
            raise Unavailable(DIFFERS.format("episodes"))


def require_same_learners(rerun: Run, run: Run, first: int) -> None:
    """Raise unless the rerun's learners are those of `run` from this number on.

    Under a fixed policy the episodes may say nothing of the agent, so a whole rerun's weights are compared.
    """
    require_same_episodes(rerun, run.history.tables, range(first, first + rerun.size))
    is_whole = rerun.ended_by == "total_steps" or (
        run.ended_by != "total_steps" and rerun.reached >= run.reached
    )
    if not is_whole:
        return
    for new, old in zip(_weights(rerun, 0), _weights(run, first)):
        scale = np.abs(old[np.isfinite(old)]).max(initial=0)
        if not np.allclose(new, old, rtol=0, atol=1e-3 * scale, equal_nan=True):
            raise Unavailable(DIFFERS.format("weights"))


def _weights(run: Run, number: int) -> list[np.ndarray]:
    cohort, place = run.find(number)
    return [weight[place].detach().cpu().double().numpy() for weight in cohort.agent.parameters()]
