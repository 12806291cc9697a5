"""Measures tracks, runs the models beside them, and writes the tables and the report."""

import inspect
import math
import shlex
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.analysis.page import Drawing, Section, draw, write_page
from dopatorch.analysis.statistics import number
from dopatorch.animals.tracking import figures, models
from dopatorch.animals.tracking.measure import STAY, TURNS, Escape, Gait, gait, mean, track_table
from dopatorch.animals.tracking.read import Reading
from dopatorch.animals.tracking.replay import place_cell_learner, replay
from dopatorch.animals.tracking.settings import Settings
from dopatorch.animals.tracking.track import repeated
from dopatorch.checks import validate
from dopatorch.errors import BadValue, within
from dopatorch.files import write_tables, write_text

ESTIMATE = "conf/measured/rat.yaml"
NEEDS = "needs platform=, time_limit= or a reward column"
LISTED = 300  # tracks in the report's table
STEP_TIME = 0.2  # seconds
MOST_STEPS = 3000  # of a generated path


class Study:
    """Everything is worked out on construction, so that an error leaves no files behind."""

    def __init__(self, reading: Reading, settings: Settings) -> None:
        self.tracks, self.settings, self.warnings = reading.tracks, settings, list(reading.notes)
        self.run: dict[str, Any] = {key: getattr(settings, key) for key in ("seed", "engine", "threads")}
        self.escape = Escape(
            settings.platform, settings.time_limit, STAY if settings.stay is None else settings.stay
        )
        self.intervals = [track.interval for track in self.tracks]
        self.step_time = max(settings.step_time or STEP_TIME, round(max(self.intervals), 9))
        gaits = [gait(self.escape.search(track), self.step_time, settings.resting) for track in self.tracks]
        self.table, self.gaits = track_table(self.tracks, gaits, self.escape), {"animals": Gait.pooled(gaits)}
        self.drawings: list[tuple[str, Drawing]] = []
        self._refuse_idle_settings()
        self._warn()
        in_cm = all(track.in_cm for track in self.tracks)
        self.estimate = self._compare() if in_cm else None
        self.replayed = self._replay() if in_cm else None

    @property
    def rewarded(self) -> bool:
        return self.escape.known or any(track.reward is not None for track in self.tracks)

    def _refuse_idle_settings(self) -> None:
        settings = self.settings
        if settings.stay is not None and not settings.platform:
            raise BadValue("stay", " has no effect without platform=")
        if settings.step_time and settings.step_time < self.step_time * 0.999:
            raise BadValue(
                "step_time",
                f"={settings.step_time:g} is less than the longest sampling interval, {self.step_time:g} s",
            )
        if settings.replay is None and settings.columns.get("reward") not in ("auto", None):
            raise BadValue("columns.reward", " has no effect with replay=null")
        usual = inspect.signature(place_cell_learner).parameters
        for key, value in (settings.replay or {}).items():
            if not self.rewarded and key in usual and value != usual[key].default:
                raise BadValue(f"replay.{key}", f" has no effect, as a replay {NEEDS}")

    def _warn(self) -> None:
        pool, platform = self.settings.pool, self.settings.platform
        if pool and platform and math.dist(pool[:2], platform[:2]) >= pool[2]:
            raise BadValue("platform", f"={list(platform)} lies outside pool={list(pool)}")
        if platform and self.table.crossings.notna().any() and not any(map(self.escape.visits, self.tracks)):
            self.warnings.append("No track enters the platform. It is given as [x,y,radius], in cm.")
        if pool:
            outside = np.concatenate(
                [np.hypot(*(t.position[t.seen] - pool[:2]).T) > pool[2] for t in self.tracks]
            )
            if outside.any():
                self.warnings.append(
                    f"{outside.sum():,} of {len(outside):,} positions lie outside the pool. They are kept."
                )
        if cut := (self.table.reached.notna() & self.table.latency.isna()).sum():
            self.warnings.append(
                f"Tracks that stop before the time limit and away from the platform: {cut:,}. "
                "They are no escapes, and have no latency."
            )
        if jumps := self.table.jumps.sum():
            self.warnings.append(
                f"Jumps faster than max_speed={self.settings.max_speed:g} cm/s: {jumps:,}. "
                "Positions between a jump away and a jump back are missing."
            )
        if self.table.subject.isna().any() and self.table.order.notna().any():
            self.warnings.append("Each track that names no subject is replayed as a new animal's.")
        if self.step_time > (self.settings.step_time or STEP_TIME):
            self.warnings.append(
                f"Steps last {self.step_time:.3g} s, the longest sampling interval of any track."
            )
        if twins := repeated(self.tracks):
            self.warnings.append(
                f"Several tracks are {twins[0].name}, among them {twins[0].file}. So there is no learning "
                "curve, and such tracks are replayed in the order of their files' names."
            )

    def _compare(self) -> models.Estimate | None:
        real, longest, seeds = self.gaits["animals"], self.table.duration.max(), self.settings.seeds
        if not len(real.turns):
            self.warnings.append(
                f"No track has two steps faster than resting={self.settings.resting:g} cm/s, "
                "so the rat model is not estimated."
            )
            return None
        estimate = models.Estimate.of(real)
        arena = models.enclosure(self.tracks, self.settings.pool, estimate)
        steps = min(math.ceil(longest / self.step_time), MOST_STEPS)
        paths = models.generate(arena, estimate, steps, seeds=seeds, **self.run)
        self.gaits["rat model"] = generated = Gait.pooled(
            [Gait.of_moves(np.diff(path, axis=0)) for path in paths]
        )
        self.drawings += [
            (
                "paths",
                partial(figures.paths, self.tracks, paths, arena, self.escape.platform, self.step_time),
            ),
            ("statistics", partial(figures.statistics, real, generated, self.step_time)),
        ]
        if (trials := self.table.order.fillna(0).max()) > 1:
            overrides = models.maze_overrides(arena, self.escape, self.table.speed.mean(), longest)
            latencies = models.maze_latencies(overrides, trials, seeds=seeds, **self.run)
            self.drawings.append(("learning", partial(figures.learning, self.table, latencies, overrides)))
        return estimate

    def _replay(self) -> pd.DataFrame | None:
        if self.settings.replay is None:
            return None
        interval = float(np.median(self.intervals))
        with within("replay"):
            learner = place_cell_learner(**validate(place_cell_learner, interval, **self.settings.replay))
        if not self.rewarded:
            self.warnings.append(f"There is no replay, which {NEEDS}.")
            return None
        if max(self.intervals) > 1.1 * min(self.intervals):
            self.warnings.append(
                f"Sampling intervals are {min(self.intervals):.3g} to {max(self.intervals):.3g} s, and "
                f"the replay takes each as {interval:.3g} s. Replay tracks of one rate at a time."
            )
        replayed = replay(self.tracks, learner, self.escape, **self.run)
        self.drawings.append(("replay", partial(figures.signals, self.tracks, replayed)))
        return replayed

    @property
    def extent(self) -> str:
        table = self.table
        speed = f", mean speed {table.speed.mean():.1f} cm/s" if table.speed.notna().any() else ""
        return (
            f"{len(table):,} {'tracks' if len(table) > 1 else 'track'} with {table.samples.sum():,} samples, "
            f"of which {table.missing.sum():,} are missing. Gaps: {table.gaps.sum():,}. "
            f"Mean duration {table.duration.mean():.1f} s{speed}."
        )

    def comparison(self) -> pd.DataFrame:
        labels = [f"mean step in {self.step_time:.3g} s (cm)", "mean straight segment (cm)"]
        columns = {"": labels + [f"share of turns near {angle}°" for angle in TURNS]}
        for name, each in self.gaits.items():
            columns[name] = [f"{x:.3f}" for x in (mean(each.steps), mean(each.segments), *each.turn_shares())]
        return pd.DataFrame(columns).replace("nan", "–")

    def advice(self, directory: Path) -> list[str]:
        if self.estimate is None:
            return []
        folder = shlex.quote((directory / "conf").as_posix())
        return [
            f"Estimates: steps in {list(self.estimate.step_length)} cm, and turns {self.estimate.turns}.",
            f"To use them: dopatorch --config-dir {folder} experiment=rat +measured=rat",
        ]

    def _listing(self) -> pd.DataFrame:
        units = {"duration": "s", "latency": "s", "path_length": "cm", "speed": "cm/s", "mean_segment": "cm"}
        some = self.table[:LISTED]
        numbers = {f"{key.replace('_', ' ')} ({unit})": some[key].map(number) for key, unit in units.items()}
        counts = [
            key for key in ("reached", "crossings", "missing", "jumps", "gaps") if some[key].notna().any()
        ]
        names = [track.name for track in self.tracks[:LISTED]]
        return pd.DataFrame({"track": names, **numbers, **{key: some[key] for key in counts}})

    def write(self, directory: Path, config: str) -> None:
        write_tables(directory, tracks=self.table)
        write_text(directory / "config.yaml", config)
        if self.replayed is not None:
            write_tables(directory, replay=self.replayed)
        if self.estimate:
            (directory / ESTIMATE).parent.mkdir(parents=True, exist_ok=True)
            write_text(directory / ESTIMATE, self.estimate.config())
        summary = Section(
            f"Tracks in {Path(self.settings.data).resolve().name}",
            " ".join([self.extent, *self.advice(directory)]),
            self.warnings,
            [("Over all the steps of all tracks.", self.comparison())],
            draw(self.drawings, directory),
            {"Settings": config},
        )
        caption = "tracks.parquet has more."
        if len(self.tracks) > LISTED:
            caption = f"These are the first {LISTED}. {caption}"
        write_page(directory, [summary, Section("Each track", tables=[(caption, self._listing())])])
