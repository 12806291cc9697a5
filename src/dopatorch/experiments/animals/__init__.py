"""`dopatorch.fit`, `dopatorch.tracks` and `dopatorch.signals`, which the commands of those names call too.

Each reads its data before it imports torch, so that a faulty file is refused at once.
"""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from dopatorch import datasets
from dopatorch.animals.fitting.choices import read_choices
from dopatorch.animals.fitting.settings import FitSettings
from dopatorch.animals.settings import settings_of
from dopatorch.animals.sheets import FRAME
from dopatorch.animals.signals.read import read_events, read_trace
from dopatorch.animals.signals.settings import SignalSettings
from dopatorch.animals.tracking.read import read_tracks
from dopatorch.animals.tracking.settings import TrackSettings
from dopatorch.errors import SettingError

if TYPE_CHECKING:
    from dopatorch.agents import Pavlovian
    from dopatorch.experiments.animals.fits import Fits
    from dopatorch.experiments.animals.models import Models
    from dopatorch.experiments.animals.regressors import Signals
    from dopatorch.experiments.animals.study import TrackStudy
    from dopatorch.training.results import Results

Data: TypeAlias = str | os.PathLike | pd.DataFrame
SAMPLE_MODEL = "belief_state"
SAMPLE_VALUES = {"alpha": 0.2, "gamma": 0.95, "lam": 0.6}


def fit(data: Data, model: "Models" = "q_learning", *, verbose: bool = True, **settings: Any) -> "Fits":
    """Fit learning models to each subject's choices. No file is written.

    Args:
        data: a table with a row for each trial or step: a file, a directory of files, or a DataFrame.
        model: the name of a shipped model, a `Model` of your own, or a list of these to compare.
        verbose: whether to print how the table was understood, and any warnings.
        **settings: any of `FitSettings`.

    Returns:
        The estimates, with each trial's regressors and the figures.
    """
    checked = settings_of(FitSettings, settings)
    source = _located(data, datasets.CHOICES, "the trials")
    choices = read_choices(
        source, checked.columns, checked.arms, checked.missed, checked.rewards, checked.positions
    )
    if verbose:
        print(*choices.notes, sep="\n", flush=True)

    from dopatorch.experiments.animals.fits import Fits

    fits = Fits(source, choices, model, checked)
    if verbose and fits.warnings:
        print(*fits.warnings, sep="\n")
    return fits


def tracks(data: "Data | Results", *, verbose: bool = True, **settings: Any) -> "TrackStudy":
    """Measure recorded paths, set them beside the models, and replay them. No file is written.

    Args:
        data: a file, a directory of files, or a DataFrame with one row per position. Or a run of the water
            maze, as its results or its directory.
        verbose: whether to print what was decided or left out, and any warnings.
        **settings: any of `TrackSettings`.

    Returns:
        Each track's measures, with the replay's regressors and the figures.
    """
    checked = settings_of(TrackSettings, settings)
    is_results = hasattr(type(data), "trace")
    source: Any = data if is_results else _located(data, datasets.TRACKS, "the tracks")
    if is_results or (isinstance(source, Path) and (source / "episodes.parquet").is_file()):
        from dopatorch.experiments.animals.simulated import read_run

        reading, checked = read_run(source, checked)
    else:
        reading = read_tracks(
            source,
            checked.columns,
            checked.unit,
            checked.time_unit,
            pool=checked.pool,
            bodypart=None if checked.bodypart is None else str(checked.bodypart),
            confidence=checked.confidence,
            max_speed=checked.max_speed,
            namesakes=checked.namesakes,
            groups=checked.groups,
            probes=() if checked.probes == "auto" and not checked.platform else checked.probes,
        )

    from dopatorch.experiments.animals.study import TrackStudy

    study = TrackStudy(source, reading, checked)
    if verbose and study.warnings:
        print(*study.warnings, sep="\n")
    return study


def signals(
    data: Data,
    model: "Models | Pavlovian" = "serial_compound",
    trace: Data | None = None,
    *,
    verbose: bool = True,
    **settings: Any,
) -> "Signals":
    """Run prediction models through timed cues and rewards, and fit them to a trace. No file is written.

    Args:
        data: a table with one row per event: a file, a directory of files, or a DataFrame.
        model: the name of a shipped model, a `Model` or an agent of your own, or a list of models to compare.
        trace: likewise a table, with one row per sample of photometry or of a firing rate. `sample` simulates
            one for these events.
        verbose: whether to print how the events were understood, and any warnings.
        **settings: any of `SignalSettings`.

    Returns:
        The parameters, with v and δ on the recording's clock and the figures.
    """
    checked = settings_of(SignalSettings, settings)
    source = _located(data, datasets.EVENTS, "the events")
    events, notes = read_events(source, checked)
    is_simulated = isinstance(trace, str) and trace == "sample" and not os.path.exists(trace)
    if not isinstance(trace, Data | None):
        raise SettingError("name the recording with trace=PATH (or a DataFrame, in Python)")
    samples = None
    if trace is not None and not is_simulated:
        recording = trace if isinstance(trace, pd.DataFrame) else Path(trace).expanduser()
        samples, on_trace = read_trace(recording, checked, events)
        notes += on_trace

    from dopatorch.experiments.animals.regressors import FOR_A_TRACE, Signals

    if is_simulated:
        unfitted = {name: getattr(SignalSettings(), name) for name in FOR_A_TRACE}
        truth = dataclasses.replace(checked, values=SAMPLE_VALUES, **unfitted)
        simulated = Signals(source, events, None, SAMPLE_MODEL, truth, []).simulate(seed=checked.seed)
        samples = simulated.rename(columns={"signal": "data"})
        values = ", ".join(f"{name} {x:g}" for name, x in SAMPLE_VALUES.items())
        notes.append(f"The trace is simulated from {SAMPLE_MODEL}, with {values}.")
    name = FRAME if isinstance(trace, pd.DataFrame) else str(trace)
    found = Signals(source, events, samples, model, checked, notes, None if samples is None else name)
    if verbose:
        print(*found.notes, *found.warnings, sep="\n")
    return found


def _located(data: object, sample: Path, what: str) -> Path | pd.DataFrame:
    """`sample` stands for the shipped file, unless the user has a file of that name."""
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, str | os.PathLike):
        raise SettingError(f"name {what} with data=PATH, or try data=sample (or a DataFrame, in Python)")
    return sample if data == "sample" and not os.path.exists(data) else Path(data).expanduser()
