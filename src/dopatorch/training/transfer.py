"""`init_from`: the weights that a run's learners start with, taken seed for seed from another run."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dopatorch.core.part import parts
from dopatorch.errors import SettingError
from dopatorch.learning import ReplayBuffer
from dopatorch.nn import Optimiser
from dopatorch.training.grid import Point, grid_table, point_label, short_key
from dopatorch.training.migration import stored_name
from dopatorch.training.simulation import Simulation

if TYPE_CHECKING:
    from dopatorch.training.run import Run
    from dopatorch.training.source import Source

log = logging.getLogger(__name__)
Group = dict[str, Tensor]
"""The tensors of some learners by name. `learner` has their numbers."""


class FinalTensors(NamedTuple):
    """The tensors of a finished run's learners."""

    groups: list[Group]
    format_version: int
    needs_python: bool


def _weights(cohort: Simulation) -> dict[str, Tensor]:
    """What the agent has learnt. Its optimisers and its memory of the old task's steps start afresh."""
    fresh = [part for part in parts(cohort.agent) if isinstance(part, Optimiser | ReplayBuffer)]
    left_out = {weight for part in fresh for weight in part.parameters()}
    return {name: x for name, x in cohort.agent.named_parameters("agent") if x not in left_out}


def _values(grid: list[Point]) -> list[Point]:
    """Each point's settings as a table has them, under their usual keys, less those that do not apply."""
    rows = grid_table(grid).to_dict("records") or [{}]
    return [{short_key(str(key)): x for key, x in row.items() if pd.notna(x)} for row in rows]


def _matching_points(ours: list[Point], theirs: list[Point]) -> list[int]:
    """For each of our grid points, the source's that has the same values of the keys that it varies."""
    keys = set().union(*theirs)
    varied = {key for key in keys if len({each.get(key) for each in theirs}) > 1}
    numbers = {frozenset(x for x in each.items() if x[0] in varied): k for k, each in enumerate(theirs)}
    found = []
    for point in ours:
        wanted = {key: value for key, value in point.items() if key in varied}
        if (number := numbers.get(frozenset(wanted.items()))) is not None:
            found.append(number)
        elif lacking := sorted(varied - point.keys()):
            raise SettingError(
                f"init_from has learners for several values of {lacking[0]}, so say which by a grid over "
                "that key; the grid may have a single value"
            )
        else:
            raise SettingError(f"init_from has no learners for {point_label(wanted)}; use values of its grid")
    return found


def _ancestors(run: "Run", source: "Source") -> np.ndarray:
    """For each of the run's learners, the number of the source's learner that it starts from."""
    ours = run.settings
    theirs = source.settings
    offsets = np.arange(ours.seeds) + ours.seed - theirs.seed
    if offsets[0] < 0 or offsets[-1] >= theirs.seeds:
        raise SettingError(
            f"init_from has the seeds {theirs.seed} to {theirs.seed + theirs.seeds - 1}, and this run "
            f"{ours.seed} to {ours.seed + ours.seeds - 1}; set seed={theirs.seed} and seeds={theirs.seeds}"
        )
    points = np.array(_matching_points(_values(run.points), _values(source.grid)))
    numbers = (points[:, None] * theirs.seeds + offsets).ravel()
    lost = source.roster.iloc[numbers].query("status == 'overflowed'")
    if len(lost):
        raise SettingError(
            f"init_from's learner {lost.learner.iloc[0]} (seed {lost.seed.iloc[0]}) overflowed, and has no "
            "weights to start from; use other seeds or another run"
        )
    return numbers


def _taken(cohort: Simulation, group: Group, rows: Tensor, version: int) -> Group:
    """The rows of a source's group for each of the cohort's weights."""
    if not (weights := _weights(cohort)):
        kind = type(cohort.agent).__name__
        raise SettingError(f"init_from would have no effect: {kind} keeps nothing in weights()")
    taken = {}
    for name, weight in weights.items():
        old = group.get(stored_name(name, group, version) or name)
        if old is None:
            raise SettingError(f"init_from's learners have no {name}; use the agent that it was trained with")
        if old.shape[1:] != weight.shape[1:]:
            raise SettingError(
                f"{name} has the shape {tuple(old.shape[1:])} in init_from, and {tuple(weight.shape[1:])} "
                "here; the agent, its features and the numbers of states and actions must be the same"
            )
        taken[name] = old.detach()[rows].to(weight.dtype)
    return taken


def _places(numbers: Tensor, group: Group) -> tuple[Tensor, Tensor]:
    """Which of these learners a group holds, and their rows in it."""
    held, order = group["learner"].sort()
    here = torch.isin(numbers, held)
    return here, order[torch.searchsorted(held, numbers[here])]


def initial_weights(run: "Run", source: "Source") -> list[Group]:
    """Copies of the source's weights, under the numbers of the run's learners that start with them."""
    ancestors = torch.from_numpy(_ancestors(run, source))
    final = source.final_tensors()
    if final.needs_python:
        log.warning("init_from takes only the weights, and not what its learners have kept in Python.")
    groups = []
    for cohort in run.cohorts:
        for group in final.groups:
            here, rows = _places(ancestors[cohort.learner], group)
            if len(rows):
                taken = _taken(cohort, group, rows, final.format_version)
                groups.append(taken | {"learner": cohort.learner[here]})
    return groups


def renumbered(groups: Sequence[Group], first: int, count: int) -> list[Group]:
    """The weights of `count` learners from the number `first` on, as those of learners 0, 1, …"""
    found = []
    for group in groups:
        _, rows = _places(torch.arange(first, first + count), group)
        found.append(
            {name: x[rows] for name, x in group.items()} | {"learner": group["learner"][rows] - first}
        )
    return found


def start(cohort: Simulation, groups: Sequence[Group]) -> None:
    """Give untrained learners their weights."""
    for group in groups:
        here, rows = _places(cohort.learner, group)
        if len(rows):
            for name, weight in _weights(cohort).items():
                weight[here] = group[name][rows]
    if groups:
        cohort.initialise()  # in a continuing task, the first action may have been chosen already
