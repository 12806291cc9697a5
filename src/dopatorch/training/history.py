"""What the learners of a run have done so far."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from dopatorch.engine.program import Rows
from dopatorch.errors import SettingError
from dopatorch.machine import available_memory
from dopatorch.training.simulation import UNCOUNTED

TRACE_SHARE = 0.25  # of the free memory; sorting and writing the trace take copies
TABLE_SHARE = 0.25
EVALUATED = ("steps", "return")
COLUMNS = {"steps": np.int64, "return": np.float64, "terminated": np.bool_}
COMPACT = {"steps": np.int16, "return": np.float32}
"""The types of these columns' tables, until a value needs more. Fresh memory is slow to come by."""


def scalar_columns(rows: Rows) -> Iterator[tuple[str, np.ndarray]]:
    """A vector per row becomes the columns name_0, name_1, …"""
    for name, column in rows.items():
        if column.ndim == 1:
            yield name, column
        else:
            flat = column.reshape(len(column), np.prod(column.shape[1:]))
            yield from ((f"{name}_{k}", each) for k, each in enumerate(flat.T))


def _compact(name: str, column: np.ndarray) -> np.ndarray:
    """The column in its `COMPACT` type, if that changes no value."""
    if name not in COMPACT:
        return column
    with np.errstate(all="ignore"):
        narrow = column.astype(COMPACT[name])
    return narrow if (narrow == column).all() else column


def widened(name: str, values: np.ndarray) -> np.ndarray:
    """Values from a table, in their column's own type."""
    return values.astype(np.result_type(values, COLUMNS.get(name, values)), copy=False)


def _stretch(learners: np.ndarray) -> int:
    """The length of the stretches of one learner's rows, if all have the same, and otherwise 1.

    A learner's episodes come in order and lie side by side in a table, so a stretch is copied whole.
    """
    if not len(learners):
        return 1
    length = int((learners != learners[0]).argmax()) or len(learners)
    if length == 1 or len(learners) % length:
        return 1
    return length if (learners.reshape(-1, length) == learners[::length, None]).all() else 1


def _enter(table: np.ndarray, starts: np.ndarray, length: int, column: np.ndarray | None) -> None:
    """Copy stretches of a column to their places in a flat table. Without one they are NaN."""
    if length > 1:
        table = sliding_window_view(table, length, writeable=True)
    table[starts] = np.nan if column is None else column.reshape(-1, *table.shape[1:])


class History:
    """Each episode's results as (learners, episodes) tables, and the recorded steps."""

    def __init__(self, learners: int, episodes: int) -> None:
        self.shape = learners, episodes
        self.tables: dict[str, np.ndarray] = {}
        self.steps: list[Rows] = []
        self.evaluations: dict[int, Rows] = {}
        """By the episodes of training before them, each as (learners, episodes). 0 steps means not played."""
        self._lock = threading.Lock()

    @cached_property
    def room(self) -> float:
        """The bytes that further recorded steps may take."""
        return TRACE_SHARE * available_memory()

    def _fit(self, columns: Rows) -> Rows:
        """Returns a table for each column. One that only some cohorts have is NaN for the others."""
        with self._lock:
            lacking = self.tables.keys() ^ columns.keys() if self.tables else set()
            for name in self.tables | columns:
                dtype = np.result_type(*(each[name] for each in (self.tables, columns) if name in each))
                dtype = np.dtype(float) if name in lacking and dtype.kind != "f" else dtype
                if name not in self.tables:
                    self.tables[name] = self._blank(name, dtype)
                self.tables[name] = self.tables[name].astype(dtype, copy=False)
            return dict(self.tables)

    def _blank(self, name: str, dtype: np.dtype) -> np.ndarray:
        table = np.zeros(self.shape, dtype)
        if dtype.kind == "f" and name != "return":
            table.fill(np.nan)
        return table

    def resize(self, episodes: int) -> None:
        """Make room for this many episodes of each learner, between two chunks."""
        learners, before = self.shape
        more = learners * (episodes - before) * sum(table.itemsize for table in self.tables.values())
        if more > TABLE_SHARE * available_memory():
            raise SettingError("the episodes have outgrown the memory; use fewer seeds, grid points or steps")
        self.shape = learners, episodes
        for name, old in self.tables.items():
            self.tables[name] = self._blank(name, old.dtype)
            self.tables[name][:, :before] = old[:, :episodes]

    def add_evaluation(self, episode: int, played: "History") -> None:
        """Keep the greedy episodes that some learners played after this many of training."""
        if played.tables:
            old = self.evaluations.get(episode, played.tables)
            is_new = played.tables["steps"] > 0
            self.evaluations[episode] = {
                x: widened(x, np.where(is_new, played.tables[x], old[x])) for x in EVALUATED
            }

    def stacked_evaluations(self) -> Rows:
        """`episode` is (evaluations,), and the others are (evaluations, learners, episodes)."""
        episodes = sorted(self.evaluations)
        stacked = {name: np.array([self.evaluations[k][name] for k in episodes]) for name in EVALUATED}
        return {"episode": np.array(episodes, np.int64)} | stacked

    def add_episodes(self, rows: Rows) -> None:
        """Enter a row for each episode that has ended."""
        length = _stretch(rows["learner"])
        starts = rows["learner"][::length] * self.shape[1] + rows["episode"][::length]
        columns = {k: _compact(k, x) for k, x in scalar_columns(rows) if k not in ("learner", "episode")}
        filled: Rows = {}
        # Another thread may widen a table meanwhile, and its copy may lack these rows.
        while unfilled := {k: x for k, x in self._fit(columns).items() if x is not filled.get(k)}:
            for name, table in unfilled.items():
                _enter(table.reshape(-1), starts, length, columns.get(name))
            filled |= unfilled

    def add_steps(self, rows: Rows) -> None:
        """Keep a row for each recorded step."""
        counted = rows["step"] != UNCOUNTED
        rows = {name: column[counted] for name, column in scalar_columns(rows)}
        self.steps.append(rows)
        self.room -= sum(column.nbytes for column in rows.values())
        if self.room < 0:
            raise SettingError(
                "the recorded steps have outgrown the memory; narrow record.seeds or record.episodes"
            )

    def merged_steps(self) -> list[Rows]:
        """The recorded steps, as one batch for each set of columns."""
        alike: dict[tuple, list[Rows]] = {}
        for rows in self.steps:
            alike.setdefault(tuple(rows), []).append(rows)
        self.steps = [
            {name: np.concatenate([rows[name] for rows in each]) for name in key}
            for key, each in alike.items()
        ]
        return self.steps

    def state_dict(self) -> dict[str, Any]:
        """The tables and the steps, as tensors that share their memory."""
        batches = (self.tables, self.stacked_evaluations(), *self.merged_steps())
        tables, greedy, *steps = ({k: torch.from_numpy(x) for k, x in batch.items()} for batch in batches)
        return {"tables": tables, "evaluations": greedy, "steps": steps}

    def load_state_dict(self, saved: dict[str, Any], recorded: set[int] | None) -> None:
        """The saved run may have been shorter, and have recorded an episode only for being the last."""
        tables = {name: table.numpy() for name, table in saved["tables"].items()}
        self.resize(max([self.shape[1], *(table.shape[1] for table in tables.values())]))
        self._fit(tables)
        for name, table in tables.items():
            self.tables[name][:, : table.shape[1]] = table
        greedy = saved.get("evaluations", {"episode": []})
        for k, episode in enumerate(greedy["episode"]):
            self.evaluations[int(episode)] = {name: greedy[name][k].numpy() for name in EVALUATED}
        for rows in saved["steps"]:
            kept = slice(None) if recorded is None else np.isin(rows["episode"], list(recorded))
            self.add_steps({name: column.numpy()[kept] for name, column in rows.items()})
