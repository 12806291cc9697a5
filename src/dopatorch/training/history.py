"""What the learners of a run have done so far."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from dopatorch.engine.program import Rows
from dopatorch.errors import SettingError
from dopatorch.machine import available_memory
from dopatorch.training.simulation import UNCOUNTED

TRACE_SHARE = 0.25  # of the free memory; sorting and writing the trace take copies


def scalar_columns(rows: Rows) -> Iterator[tuple[str, np.ndarray]]:
    """A vector per row becomes the columns name_0, name_1, …"""
    for name, column in rows.items():
        if column.ndim == 1:
            yield name, column
        else:
            flat = column.reshape(len(column), np.prod(column.shape[1:]))
            yield from ((f"{name}_{k}", each) for k, each in enumerate(flat.T))


class History:
    """Each episode's results as (learners, episodes) tables, and the recorded steps."""

    def __init__(self, learners: int, episodes: int) -> None:
        self.shape = learners, episodes
        self.tables: dict[str, np.ndarray] = {}
        self.steps: list[Rows] = []
        self.room = TRACE_SHARE * available_memory()
        self._lock = threading.Lock()

    def _fit(self, columns: Rows) -> None:
        """Makes a table for each column. One that only some cohorts have is NaN for the others."""
        with self._lock:
            lacking = self.tables.keys() ^ columns.keys() if self.tables else set()
            for name in self.tables | columns:
                dtype = np.result_type(*(each[name] for each in (self.tables, columns) if name in each))
                dtype = np.dtype(float) if name in lacking and dtype.kind != "f" else dtype
                if name not in self.tables:
                    self.tables[name] = np.zeros(self.shape, dtype)
                    if dtype.kind == "f" and name != "return":
                        self.tables[name].fill(np.nan)
                self.tables[name] = self.tables[name].astype(dtype, copy=False)

    def add_episodes(self, rows: Rows) -> None:
        """Enter a row for each episode that has ended."""
        learners = rows["learner"]
        episodes = rows["episode"]
        if len(learners) and (learners == learners[0]).all():  # one learner's episodes lie side by side
            first = learners[0] * self.shape[1] + episodes[0]
            places: Any = slice(first, first + len(episodes))
        else:
            places = learners * self.shape[1] + episodes
        columns = {name: x for name, x in scalar_columns(rows) if name not in ("learner", "episode")}
        self._fit(columns)
        for name, table in list(self.tables.items()):
            table.reshape(-1)[places] = columns.get(name, np.nan)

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
        batches = (self.tables, *self.merged_steps())
        tables, *steps = ({name: torch.from_numpy(x) for name, x in batch.items()} for batch in batches)
        return {"tables": tables, "steps": steps}

    def load_state_dict(self, saved: dict[str, Any], recorded: set[int] | None) -> None:
        """The saved run may have been shorter, and have recorded an episode only for being the last."""
        tables = {name: table.numpy() for name, table in saved["tables"].items()}
        self._fit(tables)
        for name, table in tables.items():
            self.tables[name][:, : table.shape[1]] = table
        for rows in saved["steps"]:
            kept = slice(None) if recorded is None else np.isin(rows["episode"], list(recorded))
            self.add_steps({name: column.numpy()[kept] for name, column in rows.items()})
