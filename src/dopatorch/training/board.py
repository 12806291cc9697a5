"""TensorBoard events, written directly: a SummaryWriter per grid point would cost a thread each."""

import math
import struct
import time
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from dopatorch.training.board_names import hparam, run_name
from dopatorch.training.event_files import framed
from dopatorch.training.grid import present
from dopatorch.training.history import EVALUATED
from dopatorch.training.run import Run
from dopatorch.training.series import block_ends, by_steps, finishing_steps

EVENTS = "events.out.tfevents.dopatorch"
CURVE_POINTS = 10_000  # for all the grid points together
HISTOGRAM_POINTS = 16  # of the grid, spread evenly
Value: TypeAlias = Summary.Value


def _histogram(tag: str, values: np.ndarray) -> list[Value]:
    values = np.sort(values[np.isfinite(values)]).astype(float).clip(-1e100, 1e100)
    if not len(values):
        return []
    low, high = values[[0, -1]]
    margin = 1e-6 * max(abs(low), abs(high), 1e-3)
    edges = np.linspace(low - margin, high + margin, 31)
    counts = np.diff(values.searchsorted(edges))
    moments = {"num": len(values), "sum": values.sum(), "sum_squares": values @ values}
    histogram = HistogramProto(
        min=low, max=high, bucket_limit=edges[1:].tolist(), bucket=counts.tolist(), **moments
    )
    return [Value(tag=tag, histo=histogram)]


def _scalars(values: Mapping[str, float]) -> list[Value]:
    """Without NaN, which as the last value of any tag would hide the run's row of the HParams table."""
    return [Value(tag=tag, simple_value=x) for tag, x in values.items() if not math.isnan(x)]


def _file_cut_to(folder: Path, size: int) -> Path:
    """The folder's file of events, with no more than its first `size` bytes.

    An open TensorBoard never reads a place in a file twice. So what is kept goes to a new file, whose start
    makes it forget the old one. That stays, empty, since TensorBoard would wait for ever on a missing file.
    """
    folder.mkdir(parents=True, exist_ok=True)
    files = sorted(folder.glob(f"{EVENTS}*")) or [folder / EVENTS]
    filled = [file for file in files if file.exists() and file.stat().st_size]
    if not filled or (filled == files[-1:] and filled[0].stat().st_size == size):
        return files[-1]
    fresh = folder / f"{EVENTS}.{len(files):06}"
    fresh.write_bytes(filled[0].read_bytes()[:size])  # a later one is a copy that a kill cut short
    for file in reversed(filled):
        file.write_bytes(b"")
    return fresh


class Board:
    """A TensorBoard run per grid point. What concerns all of them goes to the folder above theirs.

    Args:
        swept: the values that tell this job from the others of its multirun.
        jobs: how many that multirun has. They share the points of their curves, as a grid's do.
    """

    def __init__(
        self, directory: Path, run: Run, swept: Mapping[str, Any] | None = None, jobs: int = 1
    ) -> None:
        self.directory = directory
        self.run = run
        count = len(run.points)
        self.shared = run_name(swept or {}) or "."
        """The folder for what concerns all grid points."""
        digits = len(str(count - 1))
        names = (
            f"{k:0{digits}}_{run_name(present(point))}" if point else "" for k, point in enumerate(run.points)
        )
        self.folders = [Path(self.shared, name).as_posix() for name in names]
        self.most_points = min(1000, max(10, CURVE_POINTS // (count * jobs)))
        block = math.ceil(run.settings.episodes / self.most_points)
        self.block = min(block, run.look_every or block)  # a callback may stop the run long before its end
        """Episodes per point of a curve."""
        self.logged = [0] * count
        self.evaluated = 0
        self.sizes = dict.fromkeys([self.shared, *self.folders], 0)
        self.files: dict[str, Path] = {}

    def state_dict(self) -> dict[str, Any]:
        """How far each curve and each file has got."""
        return {"logged": list(self.logged), "evaluated": self.evaluated, "sizes": dict(self.sizes)}

    def open(self, saved: dict[str, Any] | None = None) -> None:
        """Cut off whatever was written after the checkpoint, since it will be written again."""
        if saved:
            self.logged = saved["logged"]
            self.evaluated = saved.get("evaluated", 0)
            self.sizes = dict(saved["sizes"])  # a run keeps the names that it started with
            self.shared, *below = self.sizes
            self.folders = below or [self.shared]
        for folder, size in self.sizes.items():
            self.files[folder] = _file_cut_to(self.directory / folder, size)

    def write(self, folder: str, events: Iterable[tuple[int, Iterable[Value]]]) -> None:
        """Append values to a folder's file, each at its step."""
        now = time.time()
        records = (Event(wall_time=now, step=step, summary=Summary(value=x)) for step, x in events)
        self._append(folder, [each.SerializeToString() for each in records], now)

    def _write_series(self, folder: str, steps: np.ndarray, series: Mapping[str, np.ndarray]) -> None:
        """As `write`, for scalars. One event is filled in again and again, which is far quicker."""
        event = Event(wall_time=time.time())
        values = [event.summary.value.add(tag=tag) for tag in series]
        records = []
        for step, row in zip(steps.tolist(), np.column_stack([*series.values()]).tolist()):
            event.step = step
            for value, x in zip(values, row):
                value.simple_value = x
            whole = event
            if math.isnan(sum(row)):
                known = Summary(value=_scalars(dict(zip(series, row))))
                whole = Event(wall_time=event.wall_time, step=step, summary=known)
            records.append(whole.SerializeToString())
        self._append(folder, records, event.wall_time)

    def _append(self, folder: str, records: list[bytes], now: float) -> None:
        with self.files[folder].open("ab") as file:
            if not file.tell():
                version = Event(wall_time=now, file_version="brain.Event:2")
                start = Event(wall_time=now, session_log=SessionLog(status=SessionLog.START))
                records = [version.SerializeToString(), start.SerializeToString(), *records]
            file.write(framed(records))
            self.sizes[folder] = file.tell()

    def curves(self) -> None:
        """Log the blocks of episodes that every learner of a grid point has left behind."""
        if total_steps := self.run.settings.total_steps:
            self._curves_against_steps(total_steps)
            return
        self._evaluations()
        seeds = self.run.settings.seeds
        episodes = self.run.settings.episodes
        completed = self.run.column("episode").reshape(-1, seeds)
        overflowed = self.run.column("overflowed").reshape(-1, seeds)
        ready = np.where(overflowed, episodes, completed).min(1)
        ready = np.where(ready == episodes, ready, ready // self.block * self.block)
        for point in np.flatnonzero(ready > self.logged):
            first = self.logged[point]
            last = int(ready[point])
            starts = np.arange(first, last, self.block)
            ends = np.minimum(starts + self.block, last)
            sound = ~overflowed[point, :, None] | (completed[point, :, None] > ends)
            series = {"learners/overflowed": (~sound).sum(0)}
            for name, table in self.run.history.tables.items():
                rows = table[point * seeds : (point + 1) * seeds, first:last]
                means = np.where(
                    sound, np.add.reduceat(rows, starts - first, 1, float) / (ends - starts), np.nan
                )
                with warnings.catch_warnings(action="ignore"):  # every learner may have overflowed
                    series[f"episode/{name}"] = np.nanmean(means, 0)
                    if name in ("return", "steps"):
                        series[f"episode/{name}_sd"] = np.nanstd(means, 0)
            self._write_series(self.folders[point], ends - 1, series)
            self.logged[point] = last

    def _evaluations(self) -> None:
        """Log the new evaluations, at most about one for each block."""
        settings = self.run.settings
        every = settings.evaluation.every or 1
        spacing = every * math.ceil(self.block / every)
        played = self.run.history.evaluations
        new = [episode for episode in sorted(played) if episode > self.evaluated and episode % spacing == 0]
        if not new:
            return
        for point, folder in enumerate(self.folders):
            rows = slice(point * settings.seeds, (point + 1) * settings.seeds)
            events = []
            for episode in new:
                if (valid := played[episode]["steps"][rows] > 0).any():
                    means = {f"evaluation/{x}": played[episode][x][rows][valid].mean() for x in EVALUATED}
                    events.append((episode - 1, _scalars(means)))
            self.write(folder, events)
        self.evaluated = new[-1]

    def _curves_against_steps(self, total_steps: int) -> None:
        """As `curves`, with blocks of steps. A curve starts once each of its learners has a value."""
        run = self.run
        tables = run.history.tables
        if not tables:
            return
        seeds = run.settings.seeds
        overflowed = run.column("overflowed")
        completed = run.column("episode")
        taken = run.column("steps_taken")
        # A learner may be waiting for the evaluation that belongs to its last step.
        settled = taken if run.finished else taken - 1
        ready = np.where(overflowed, total_steps, settled).reshape(-1, seeds).min(1)
        ends = block_ends(total_steps, self.most_points)
        played = run.history.stacked_evaluations()
        for point, folder in enumerate(self.folders):
            new = (ends > self.logged[point]) & (ends <= ready[point])
            if not new.any():
                continue
            rows = slice(point * seeds, (point + 1) * seeds)
            when = finishing_steps(tables["steps"][rows], completed[rows])
            curves = {f"episode/{name}": by_steps(x[rows], when, ends) for name, x in tables.items()}
            for name in EVALUATED if len(played["episode"]) else ():
                means = np.where(played["steps"][:, rows, 0] > 0, played[name][:, rows].mean(2), np.nan)
                curves[f"evaluation/{name}"] = by_steps(means.T, when[:, played["episode"] - 1], ends)
            sound = ~overflowed[rows, None] | (taken[rows, None] > ends)
            with warnings.catch_warnings(action="ignore"):  # every learner may have overflowed
                series = {tag: curve.mean(0, where=sound) for tag, curve in curves.items()}
            series["learners/overflowed"] = (~sound).sum(0)
            self._write_series(folder, ends[new], {tag: x[new] for tag, x in series.items()})
            self.logged[point] = int(ends[new][-1])

    def milestone(self) -> None:
        """Log the throughput, the weights, and δ in the last episode if it was recorded."""
        run = self.run
        episode = run.reached - 1
        speed = Value(tag="speed/steps_per_second", simple_value=run.steps / run.train_seconds)
        self.write(self.shared, [(episode, [speed])])
        steps = [rows for rows in run.history.merged_steps() if "delta" in rows]
        points = [cohort.learner.cpu().numpy() // run.settings.seeds for cohort in run.cohorts]
        for point in np.unique(np.linspace(0, len(self.folders) - 1, HISTOGRAM_POINTS).round().astype(int)):
            values = []
            for cohort, own in zip(run.cohorts, points):
                mine = np.flatnonzero(own == point)[:8]
                for name, weight in cohort.agent.named_parameters() if len(mine) else ():
                    values += _histogram(f"weights/{name}", weight[mine].cpu().numpy().ravel())
            for rows in steps:
                now = np.flatnonzero(rows["episode"] == episode)
                values += _histogram(
                    "trace/delta", rows["delta"][now[rows["learner"][now] // run.settings.seeds == point]]
                )
            self.write(self.folders[point], [(episode, values)])

    def image(self, name: str, png: bytes) -> None:
        """Log a figure."""
        width, height = struct.unpack(">II", png[16:24])
        image = Summary.Image(height=height, width=width, colorspace=4, encoded_image_string=png)
        self.write(self.shared, [(self.run.reached - 1, [Value(tag=f"figures/{name}", image=image)])])

    def results(self, point: int, hparams: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
        """A row of the HParams table."""
        scalars = _scalars({f"result/{name}": value for name, value in metrics.items()})
        # Rows with one id are averaged. An empty one stands for the run's path, which no other has.
        row = hparams_pb(dict(hparam(*each) for each in hparams.items()), trial_id="").value
        self.write(self.folders[point], [(0, row), (self.run.reached - 1, scalars)])
