"""The settings of `dopatorch tracks`, which conf/tracks.yaml describes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from dopatorch.checks import Count, Index, NonNegative, Positive, Real


@dataclass(frozen=True)
class Settings:
    data: str
    columns: Mapping[str, str | int | None]
    bodypart: str | int | None
    confidence: NonNegative | None
    max_speed: Positive
    namesakes: Literal["same", "different"] | None
    unit: Positive | str | None
    time_unit: Positive | str | None
    pool: tuple[Real, Real, Positive] | None
    platform: tuple[Real, Real, Positive] | None
    time_limit: Positive | None
    stay: NonNegative | None
    step_time: Positive | None
    resting: NonNegative
    replay: Mapping[str, Any] | None
    seed: Index
    seeds: Count
    engine: Literal["auto", "fused", "eager"]
    threads: Count | None
