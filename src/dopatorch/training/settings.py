"""The settings of a run, as opposed to those of its agent and task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dopatorch.checks import Count, Index, validate
from dopatorch.errors import within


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
    """

    seeds: Index | Literal["all"] = 0
    learners: Sequence[Index] = ()
    episodes: Sequence[int] | Literal["all", "doubling"] = "all"

    def numbers(self, episodes: int) -> set[int] | None:
        """The recorded episodes of a run of this length, or None for all."""
        if self.episodes == "all":
            return None
        chosen = [*(k - 1 for k in doublings(episodes)), -1] if self.episodes == "doubling" else self.episodes
        return {int(k) % episodes for k in chosen if -episodes <= int(k) < episodes}


@dataclass(frozen=True)
class Settings:
    """How many learners run, for how long, and on what.

    Attributes:
        seed: the first seed.
        seeds: how many, counting up. Each grid point uses the same ones.
        max_steps: per episode; by default the task's own limit.
        grid: values for any settings, by dotted name.
        threads: by default one per core.
    """

    seed: Index = 0
    seeds: Count = 1
    episodes: Count = 100
    max_steps: Count | None = None
    grid: Mapping[str, Any] | None = None
    record: Record = Record()
    dtype: Literal["float32", "float64"] = "float32"
    device: Literal["cpu", "cuda"] = "cpu"
    engine: Literal["auto", "fused", "eager"] = "auto"
    threads: Count | None = None

    @classmethod
    def checked(cls, **values: Any) -> "Settings":
        """Settings from values that may be wrong. `record` may be a mapping."""
        if isinstance(record := values.get("record"), Mapping):
            if "episodes" in record and "learners" not in record:
                record = {"seeds": 1, **record}  # whose episodes, if it does not say
            with within("record"):
                values["record"] = Record(**validate(Record, **record))
        return cls(**validate(cls, **values))
