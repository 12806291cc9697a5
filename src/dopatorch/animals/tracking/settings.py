"""The settings of `dopatorch tracks`, which conf/tracks.yaml describes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from dopatorch.checks import Count, Index, NonNegative, Positive, Real


@dataclass(frozen=True)
class Settings:
    data: str
    columns: Mapping[str, str | None]
    unit: Positive | str | None
    time_unit: Positive | str | None
    pool: tuple[Real, Real, Positive] | None
    platform: tuple[Real, Real, Positive] | None
    time_limit: Positive | None
    step_time: Positive
    resting: NonNegative
    replay: Mapping[str, Any] | None
    seed: Index
    seeds: Count
    engine: Literal["auto", "fused", "eager"]
    threads: Count | None
