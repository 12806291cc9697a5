"""The result of `dopatorch.tracks`: measured tracks, the models beside them, and their report."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.analysis.page import Drawing, Section, draw
from dopatorch.animals.settings import refuse_changed, settings_of
from dopatorch.animals.tracking import comparison, figures, group_figures, models
from dopatorch.animals.tracking.measure import STAY, TURNS, Escape, Gait, gait, mean, track_table
from dopatorch.animals.tracking.read import Reading
from dopatorch.animals.tracking.replay import place_cell_learner, replay
from dopatorch.animals.tracking.settings import ReplaySettings, TrackSettings
from dopatorch.animals.tracking.track import repeated
from dopatorch.animals.tracking.units import common_unit
from dopatorch.animals.tracking.zones import Zones
from dopatorch.errors import BadValue, SettingError, within
from dopatorch.experiments.animals.findings import Findings
from dopatorch.experiments.animals.simulated import RECORD_ALL, tracks_of
from dopatorch.experiments.animals.track_report import extent, group_tables, listing
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve
from dopatorch.files import write_text
from dopatorch.training.results import Results
from dopatorch.training.source import Trained

REPLAY_NEEDS = "needs platform=, time_limit= or a reward column"
STEP_TIME = 0.2  # seconds
MOST_STEPS = 3000  # of a generated path


class TrackStudy(Findings):
    """Recorded tracks, measured, set beside the models, and replayed.

    Attributes:
        table: a row per track, with its latency, length, speed and turns, as in `tracks.parquet`.
        animals: a row per subject and phase, with the means of its tracks, as in `animals.parquet`.
        differences: Welch's test of each measure between each two groups, as in `differences.parquet`.
        tracks: the paths themselves, in the order of the table.
        estimate: the rat model's steps and turns, or None if the tracks do not give them.
        warnings: what was decided, what was left out, and what looks wrong.
    """

    def __init__(self, data: Path | pd.DataFrame, reading: Reading, settings: TrackSettings) -> None:
        super().__init__(data, settings)
        self.tracks = reading.tracks
        self.warnings = list(reading.notes)
        self._settings = settings
        self._unit = common_unit(self.tracks)
        self._running: dict[str, Any] = {key: getattr(settings, key) for key in ("seed", "engine", "threads")}
        stay = STAY if settings.stay is None else settings.stay
        self._escape = Escape(settings.platform, settings.time_limit, stay)
        self._zones = Zones(settings.pool, settings.platform, settings.wall, settings.zones or {})
        self._rewarded = self._escape.known or any(track.reward is not None for track in self.tracks)
        longest_interval = round(max(track.interval for track in self.tracks), 9)
        self._step_time = max(settings.step_time or STEP_TIME, longest_interval)
        self._check_settings()
        gaits = [gait(self._escape.search(track), self._step_time, settings.resting) for track in self.tracks]
        self.table = track_table(self.tracks, gaits, self._escape, self._zones)
        self.animals = comparison.animal_table(self.table)
        self._obstacle = comparison.obstacle(self.table)
        self.differences = comparison.differences(self.animals[:0] if self._obstacle else self.animals)
        self._gaits = {"animals": Gait.pooled(gaits)}
        self._figures: dict[str, Drawing] = {}
        self._group_figures: dict[str, Drawing] = {}
        self._warn()
        has_lengths = all(track.unit for track in self.tracks)
        self.estimate = self._run_models() if has_lengths else None
        self._replayed = self._replay() if has_lengths else None

    def regressors(self) -> pd.DataFrame:
        """A row per time stamp, with the replay's value and δ, as in `replay.parquet`."""
        if self._replayed is None:
            raise SettingError(f"there was no replay: it {REPLAY_NEEDS}, and positions of a known unit")
        return self._replayed

    def comparison(self) -> pd.DataFrame:
        """The animals' mean step, mean straight segment and shares of turns, beside the rat model's."""
        labels = [
            f"mean step in {self._step_time:.3g} s ({self._unit})",
            f"mean straight segment ({self._unit})",
            *(f"share of turns near {angle}°" for angle in TURNS),
        ]
        columns = {
            name: [mean(x.steps), mean(x.segments), *x.turn_shares()] for name, x in self._gaits.items()
        }
        return pd.DataFrame(columns, labels)

    def __repr__(self) -> str:
        groups = [
            x.to_string(index=False) for _, x in group_tables(self.animals, self.differences, self._unit)
        ]
        gait = self._comparison_text().to_string(index=False)
        return "\n".join([extent(self.table, self._unit), gait, *self._estimates(), *groups])

    def _check_settings(self) -> None:
        """Raises for those that contradict each other, or could have no effect."""
        settings = self._settings
        pool = settings.pool
        platform = settings.platform
        if pool and platform and math.dist(pool[:2], platform[:2]) >= pool[2]:
            raise BadValue("platform", f"={list(platform)} lies outside pool={list(pool)}")
        if settings.stay is not None and not platform:
            raise BadValue("stay", " has no effect without platform=")
        if settings.wall and not (pool and settings.wall < pool[2]):
            raise BadValue("wall", f"={settings.wall:g} needs a pool= of a greater radius")
        if settings.step_time and settings.step_time < self._step_time * 0.999:
            raise BadValue(
                "step_time",
                f"={settings.step_time:g} is less than the longest sampling interval, {self._step_time:g} s",
            )
        if settings.replay is None and settings.columns["reward"] not in ("auto", None):
            raise BadValue("columns.reward", " has no effect with replay=null")
        with within("replay"):
            learner = settings_of(ReplaySettings, settings.replay or {})
            if not self._rewarded:
                refuse_changed(learner, vars(learner), f"without a replay, which {REPLAY_NEEDS}")

    def _warn(self) -> None:
        warn = self.warnings.append
        table = self.table
        if table.crossings.notna().any() and not any(map(self._escape.visits, self.tracks)):
            warn(f"No track enters the platform. It is given as [x,y,radius], in {self._unit}.")
        if pool := self._settings.pool:
            positions = np.concatenate([track.position[track.seen] for track in self.tracks])
            if outside := (np.hypot(*(positions - pool[:2]).T) > pool[2]).sum():
                warn(f"{outside:,} of {len(positions):,} positions lie outside the pool. They are kept.")
            if table.thigmotaxis.max() == 0:
                warn(f"No track comes near the wall. The pool is given as [x,y,radius], in {self._unit}.")
        if cut := (table.reached.notna() & table.latency.isna()).sum():
            warn(
                f"Tracks that stop before the time limit and away from the platform: {cut:,}. "
                "They are no escapes, and have no latency."
            )
        if jumps := table.jumps.sum():
            warn(
                f"Jumps faster than max_speed={self._settings.max_speed:g} {self._unit}/s: {jumps:,}. "
                "Positions between a jump away and a jump back are missing."
            )
        if table.subject.isna().any() and table.order.notna().any():
            warn("Each track that names no subject is replayed as a new animal's.")
        if self._step_time > (self._settings.step_time or STEP_TIME):
            warn(f"Steps last {self._step_time:.3g} s, the longest sampling interval of any track.")
        if self._obstacle:
            warn(f"The groups are not compared, as {self._obstacle}.")
        elif len(self.differences) and (alone := self.animals.subject[self.animals.group.isna()].nunique()):
            warn(f"Subjects that have no group, and are left out of the comparison: {alone:,}.")
        if twins := repeated(self.tracks):
            warn(
                f"Several tracks are {twins[0].name}, among them {twins[0].file}. So there is no learning "
                "curve, and such tracks are replayed in the order of their files' names."
            )

    def _run_models(self) -> models.Estimate | None:
        """Runs the rat with the animals' gait and, if the trials have an order, the water maze."""
        real = self._gaits["animals"]
        if not len(real.turns):
            self.warnings.append(
                f"No track has two steps faster than resting={self._settings.resting:g} {self._unit}/s, "
                "so the rat model is not estimated."
            )
            return None
        running = self._running | {"seeds": self._settings.seeds}
        longest = self.table.duration.max()
        estimate = models.Estimate.of(real)
        arena = models.enclosure(self.tracks, self._settings.pool, estimate)
        steps = min(math.ceil(longest / self._step_time), MOST_STEPS)
        paths = models.generate(arena, estimate, steps, **running)
        generated = Gait.pooled([Gait.of_moves(np.diff(path, axis=0)) for path in paths])
        self._gaits["rat model"] = generated
        platform = self._escape.platform
        self._figures["paths"] = partial(figures.paths, self.tracks, paths, arena, platform, self._step_time)
        self._figures["statistics"] = partial(
            figures.statistics, real, generated, self._step_time, self._unit
        )
        if self.table.order[~self.table.probe].nunique() > 1:
            limit = self.table.duration[~self.table.probe].max()
            self._run_maze(models.maze_overrides(arena, self._escape, self.table, limit), running)
        return estimate

    def _run_maze(self, overrides: list[str], running: dict[str, Any]) -> None:
        """Runs the actor-critic through the animals' trials. In their pool, it is measured as they are."""
        same_pool = self._zones.pool and self._zones.platform
        given = [f"{key}={value}" for key, value in running.items() if value is not None]
        given += ["experiment=water_maze", f"episodes={self.table.order.max()}"]
        maze = assemble(resolve(composer("config"), [*given, *overrides, *(RECORD_ALL if same_pool else ())]))
        maze.finish()
        results = Results(Trained(maze))
        latencies = results.episodes.pivot(index="learner", columns="episode", values="latency")
        latencies = latencies.dropna(axis=1).rename(columns=lambda episode: episode + 1)
        self._figures["learning"] = partial(figures.learning, self.table, latencies, overrides)
        if same_pool:
            tracks = tracks_of(results)
            model = track_table(tracks, [Gait.pooled([])] * len(tracks), self._escape, self._zones)
            self._group_figures["trials"] = partial(group_figures.trials, self.table, model, self._unit)

    def _replay(self) -> pd.DataFrame | None:
        if self._settings.replay is None:
            return None
        if not self._rewarded:
            self.warnings.append(f"There is no replay, which {REPLAY_NEEDS}.")
            return None
        intervals = [track.interval for track in self.tracks]
        interval = float(np.median(intervals))
        if max(intervals) > 1.1 * min(intervals):
            self.warnings.append(
                f"Sampling intervals are {min(intervals):.3g} to {max(intervals):.3g} s, and "
                f"the replay takes each as {interval:.3g} s. Replay tracks of one rate at a time."
            )
        learner = place_cell_learner(interval, **self._settings.replay)
        replayed = replay(self.tracks, learner, self._escape, **self._running)
        self._figures["replay"] = partial(figures.signals, self.tracks, replayed)
        return replayed

    def _estimates(self) -> list[str]:
        if self.estimate is None:
            return []
        steps, turns = self.estimate
        return [f"Estimates: steps in {list(steps)} {self._unit}, and turns {turns}."]

    def _comparison_text(self) -> pd.DataFrame:
        return self.comparison().map("{:.3f}".format).replace("nan", "–").reset_index(names="")

    def write(self, directory: Path) -> None:
        if self.estimate:
            write_text(directory / "conf" / "measured" / "rat.yaml", self.estimate.config(self._unit))
        super().write(directory)

    def _tables(self) -> dict[str, pd.DataFrame]:
        more = {"animals": self.animals, "differences": self.differences, "replay": self._replayed}
        return {"tracks": self.table} | {name: x for name, x in more.items() if x is not None and len(x)}

    def _group_section(self, directory: Path | None) -> Section:
        drawings = dict(self._group_figures)
        measures = comparison.headings(self.animals, self._unit)
        if measures and self.animals.subject.nunique() > 1:
            drawings["animals"] = partial(group_figures.means, self.animals, self._unit)
        if "quadrant_target" in measures:
            drawings["quadrants"] = partial(group_figures.quadrants, self.animals)
        if (pool := self._zones.pool) and all(track.unit for track in self.tracks):
            searches = [self._escape.search(track) for track in self.tracks]
            drawings["occupancy"] = partial(
                group_figures.occupancy, searches, self.table, pool, self._zones.platform
            )
        text = "Each animal counts once, with the mean of its trials of training, or with its probe."
        tables = group_tables(self.animals, self.differences, self._unit)
        return Section("Animals and groups", text, [], tables, draw(drawings.items(), directory))

    def _sections(self, directory: Path | None = None) -> list[Section]:
        summary = Section(
            f"Tracks in {self._source}",
            " ".join([extent(self.table, self._unit), *self._estimates()]),
            self.warnings,
            [("Over all the steps of all tracks.", self._comparison_text())],
            draw(self._figures.items(), directory),
            {"Settings": self.config},
        )
        sections = [summary, self._group_section(directory), listing(self.tracks, self.table, self._unit)]
        return [each for each in sections if each.tables or each.figures]
