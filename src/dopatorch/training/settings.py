"""The settings of a run, as opposed to those of its agent and task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dopatorch.checks import Count, Index, validate
from dopatorch.errors import SettingError, within


def doublings(limit: int) -> list[int]:
    """1, 2, 4, 8, … up to the limit."""
    return [2**k for k in range(limit.bit_length())]


@dataclass(frozen=True)
class Record:
    """Whose steps go into `trace.parquet`.

    Attributes:
        seeds: how many learners of each grid point, from the first seed on.
        learners: further learners, by their numbers.
        episodes: their numbers, where −1 is the last. `doubling` is the 1st, 2nd, 4th, 8th, … and the last.
        means: signals of the steps, such as `delta`. Every learner's episodes get their means, as NAME_mean.
    """

    seeds: Index | Literal["all"] = 0
    learners: Sequence[Index] = ()
    episodes: Sequence[int] | Literal["all", "doubling"] = "all"
    means: Sequence[str] = ()

    def numbers(self, episodes: int) -> set[int] | None:
        """The recorded episodes of a run of this length, or None for all."""
        if self.episodes == "all":
            return None
        chosen = [*(k - 1 for k in doublings(episodes)), -1] if self.episodes == "doubling" else self.episodes
        return {int(k) % episodes for k in chosen if -episodes <= int(k) < episodes}


@dataclass(frozen=True)
class Greedy:
    """Greedy episodes without learning, which go into `evaluations.parquet`.

    Attributes:
        every: they are played after every so many episodes of training.
        episodes: how many each time; by default one.
    """

    every: Count | None = None
    episodes: Count | None = None


@dataclass(frozen=True)
class Settings:
    """How many learners run, for how long, and on what.

    Attributes:
        seed: the first seed.
        seeds: how many, counting up. Each grid point uses the same ones.
        total_steps: each learner stops after exactly this many steps, in place of a number of episodes.
        max_steps: per episode; by default the task's own limit.
        grid: values for any settings, by dotted name.
        threads: by default one per core.
        init_from: the directory of a run whose weights the learners start from.
        callbacks: the configs of Lightning's callbacks, by name.
        logger: those of its loggers.
        log_every: the episodes between two looks of the callbacks and loggers at the metrics.
    """

    seed: Index = 0
    seeds: Count = 1
    episodes: Count = 100
    total_steps: Count | None = None
    max_steps: Count | None = None
    grid: Mapping[str, Any] | None = None
    record: Record = Record()
    dtype: Literal["float32", "float64"] = "float32"
    device: Literal["cpu", "cuda"] = "cpu"
    engine: Literal["auto", "fused", "eager"] = "auto"
    threads: Count | None = None
    evaluation: Greedy = Greedy()
    init_from: str | None = None
    callbacks: Mapping[str, Any] | None = None
    logger: Mapping[str, Any] | None = None
    log_every: Count | None = None

    @classmethod
    def checked(cls, **values: Any) -> "Settings":
        """Settings from values that may be wrong. `record` and `evaluation` may be mappings."""
        if isinstance(record := values.get("record"), Mapping):
            if "episodes" in record and "learners" not in record:
                record = {"seeds": 1, **record}  # whose episodes, if it does not say
            with within("record"):
                values["record"] = Record(**validate(Record, **record))
        if isinstance(evaluation := values.get("evaluation"), Mapping):
            with within("evaluation"):
                values["evaluation"] = Greedy(**validate(Greedy, **evaluation))
        settings = cls(**validate(cls, **values))
        if settings.evaluation.episodes and not settings.evaluation.every:
            raise SettingError("evaluation.episodes would have no effect: it needs evaluation.every")
        return settings

    @property
    def open_ended(self) -> bool:
        """Whether `episodes` is only the most that fit in `total_steps`, as it is until such a run ends."""
        return self.episodes == self.total_steps
