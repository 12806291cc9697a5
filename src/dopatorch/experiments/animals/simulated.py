"""The paths of a water-maze run as tracks, so that models are measured just as animals are."""

import dataclasses
from pathlib import Path

import numpy as np

from dopatorch.animals.settings import refuse_changed
from dopatorch.animals.tracking.read import Reading
from dopatorch.animals.tracking.settings import TrackSettings
from dopatorch.animals.tracking.track import Track
from dopatorch.envs import WaterMaze
from dopatorch.errors import SettingError
from dopatorch.experiments.multirun import open_directory
from dopatorch.training.results import Results

RECORD_ALL = ("record.seeds=all", "record.episodes=all")
FOR_FILES = (
    *("columns", "bodypart", "confidence", "max_speed", "namesakes"),
    *("unit", "time_unit", "groups", "probes"),
)


def _mazes(results: Results) -> list[WaterMaze]:
    """That of each grid point."""
    mazes = [results.untrained(point).env for point in range(len(results.grid))]
    if not all(isinstance(maze, WaterMaze) for maze in mazes):
        raise SettingError("only a run of env=water_maze can be read as tracks")
    return mazes  # type: ignore[return-value]


def tracks_of(results: Results) -> list[Track]:
    """A track for each recorded trial. A learner is a subject, and its grid point is its group."""
    mazes = _mazes(results)
    if results.trace.empty or results.settings.record.episodes != "all":
        raise SettingError(f"this run has not recorded every trial; run it with {' '.join(RECORD_ALL)}")
    tracks = []
    for (learner, episode), steps in results.trace.groupby(["learner", "episode"]):
        if results.overflowed[learner] or episode >= results.completed[learner]:
            continue
        point = learner // results.settings.seeds
        settings = mazes[point].settings
        x, y = (np.append(steps[key].iloc[0], steps[f"next_{key}"]).astype(float) for key in "xy")
        track = Track(
            file="trace.parquet",
            time=settings["time_step"] * np.arange(len(x)),
            seen=np.ones(len(x), bool),
            position=np.column_stack([x, y]),
            subject=str(learner),
            group=results.label(point) or None,
            trial=episode + 1.0,
            probe=episode in settings["probes"],
        )
        tracks.append(track)
    return tracks


def _layout(results: Results, maze: WaterMaze) -> dict:
    own = maze.settings
    if own["moves"]:
        raise SettingError("this run moves its platform, and tracks are measured against a single one")
    return {
        "pool": (*own["centre"], own["radius"]),
        "platform": (*own["platform"], own["platform_radius"]),
        "time_limit": round((results.settings.max_steps or maze.max_steps) * own["time_step"], 9),
    }


def read_run(run: Results | Path, settings: TrackSettings) -> tuple[Reading, TrackSettings]:
    """A run's tracks, and the settings with its own pool, platform and time limit."""
    results = Results(open_directory(run, False)) if isinstance(run, Path) else run
    layout, *others = (_layout(results, maze) for maze in _mazes(results))
    if differing := [key for key in layout for other in others if other[key] != layout[key]]:
        raise SettingError(f"this run's grid varies the {differing[0]}, and tracks are measured in one maze")
    refuse_changed(settings, [*FOR_FILES, *layout], "on a run, which says that for itself")
    tracks = tracks_of(results)
    shown = len({track.subject for track in tracks})
    note = f"Only {shown:,} of the {results.size:,} learners were recorded, and did not overflow."
    return Reading(tracks, [note] if shown < results.size else []), dataclasses.replace(settings, **layout)
