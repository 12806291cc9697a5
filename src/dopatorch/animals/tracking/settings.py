"""The settings of `dopatorch.tracks` and of its command."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from dopatorch.animals.tracking.layouts import COLUMNS
from dopatorch.checks import Count, Index, NonNegative, Positive, Real

Namesakes = Literal["same", "different"]
Probes = Sequence[Count] | Literal["auto", "all"]


@dataclass(frozen=True)
class GroupSettings:
    """Which group each subject is in, where the tracks' files do not say.

    Attributes:
        file: a table with a row for each subject.
        subject: the heading of its subjects. None looks for the usual ones.
        column: the heading of its groups.
        where: by heading, the values of the rows that count.
        names: new names for the groups, by their old ones.
    """

    file: str | Path | None = None
    subject: str | None = None
    column: str = "group"
    where: Mapping[str, str | int | float] | None = None
    names: Mapping[str | int, str] | None = None


@dataclass(frozen=True)
class ReplaySettings:
    """The learner that follows the tracks. Its settings mean the same at any sampling interval Δ.

    Attributes:
        rate: of learning, per second. α = rate·Δ.
        horizon: in seconds. γ = exp(−Δ/horizon).
        trace: in seconds. λ = exp(−Δ/trace), and 0 gives one-step TD.
        cells: the number of place cells.
        sigma: their width, in cm.
    """

    rate: NonNegative = 0.5
    horizon: Positive = 5.0
    trace: NonNegative = 1.0
    cells: Count = 500
    sigma: Positive = 22.6


@dataclass(frozen=True)
class TrackSettings:
    """How tracks are read, measured, set beside the models and replayed.

    Attributes:
        columns: the heading, or the number from 1, of `time`, `x`, `y`, `subject`, `group`, `day`, `trial`,
            `reward` and `confidence`. `auto` looks for the usual headings, and None goes without.
        bodypart: the one to follow. None takes the only one, or the body's centre.
        confidence: positions of a lower likelihood or score are missing. None is 0.6.
        max_speed: in cm/s. Faster moves are jumps.
        namesakes: whether subjects of one name in several folders or groups are the same animal.
        unit: of positions: `m`, `cm`, `mm` or the cm per pixel. None takes the file's.
        time_unit: `s`, `ms`, `min` or the seconds per frame. None takes the file's.
        pool: x, y and radius, in cm. None takes the circle or rectangle that the tracks fill.
        platform: x, y and radius, in cm.
        time_limit: of a trial, in seconds.
        stay: the seconds on the platform that make an escape. None is 3.
        wall: the width in cm of the ring that counts as thigmotaxis. None is a fifth of the pool's radius.
        zones: by name, the x, y and radius of further zones.
        probes: the trials without a platform, by their `order`, or `all`. `auto` takes those called probes.
        groups: any of `GroupSettings`, or just its `file`.
        step_time: the seconds that a step of the rat model lasts. None is 0.2, or the sampling interval if
            that is longer.
        resting: in cm/s. Slower steps count toward no step length or turn.
        replay: any of `ReplaySettings`, or None for no replay.
        seed: of the first simulated animal.
        seeds: how many animals are simulated.
        threads: None is one per core.
    """

    columns: Mapping[str, str | int | None] = field(default_factory=lambda: dict.fromkeys(COLUMNS, "auto"))
    bodypart: str | int | None = None
    confidence: NonNegative | None = None
    max_speed: Positive = 200.0
    namesakes: Namesakes | None = None
    unit: Positive | str | None = None
    time_unit: Positive | str | None = None
    pool: tuple[Real, Real, Positive] | None = None
    platform: tuple[Real, Real, Positive] | None = None
    time_limit: Positive | None = None
    stay: NonNegative | None = None
    wall: Positive | None = None
    zones: Mapping[str, tuple[Real, Real, Positive]] | None = None
    probes: Probes = "auto"
    groups: Mapping[str, Any] | str | Path = field(default_factory=lambda: asdict(GroupSettings()))
    step_time: Positive | None = None
    resting: NonNegative = 2.0
    replay: Mapping[str, Any] | None = field(default_factory=lambda: asdict(ReplaySettings()))
    seed: Index = 0
    seeds: Count = 50
    engine: Literal["auto", "fused", "eager"] = "auto"
    threads: Count | None = None
