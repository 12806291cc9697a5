"""The settings of `dopatorch.signals` and of its command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from dopatorch.checks import Count, Index, NonNegative, Positive, Real

Names = str | int | Sequence[str | int] | None
COLUMNS = ("subject", "session", "time", "event", "size", "duration", "trace_time", "signal")


@dataclass(frozen=True)
class SignalSettings:
    """How events are read, played to a model, and set beside a recording. Times are in seconds.

    Attributes:
        columns: the heading, or the number from 1, of the events' `subject`, `session`, `time`, `event`,
            `size` and `duration`, and of the trace's `trace_time` and `signal`. `auto` looks for the usual
            headings, and None goes without. With `event` None, each cue and reward has a column of times.
        cues: the events that are cues. By default all are that are no reward.
        rewards: those that are rewards, as names or as `{name: size}`. By default the usual names are.
        step: the length of a model's step, to which its α, γ and λ refer.
        window: for how long a cue is represented, and so the longest delay to its reward.
        context: whether a stimulus is always on, which lets the time between trials have a value.
        rise: the time constant with which the sensor answers an impulse.
        decay: that with which its answer fades.
        latency: from an event to the start of that answer.
        rate: the samples per second of the signals, where there is no trace to give the times.
        values: by parameter, for every model that has it: `{"gamma": 0.95}`. These are not fitted.
        bounds: likewise, for those that are fitted: `{"gamma": (0.8, 1)}`.
        regressor: the signal that the trace is taken to follow.
        drift: changes of the trace that are slower than this are ignored in a fit.
        held_out: the share of every four minutes that a fit leaves out and predicts.
        restarts: the searches for each subject. None is two for each free parameter.
        seed: of the starting points, and of `trace=sample`.
        threads: None is one per core.
    """

    columns: Mapping[str, str | int | None] = field(default_factory=lambda: dict.fromkeys(COLUMNS, "auto"))
    cues: Names = None
    rewards: Names | Mapping[str | int, Real] = None
    step: Annotated[Real, Field(ge=0.001)] = 0.2
    window: Positive = 10.0
    context: bool = False
    rise: Positive = 0.1
    decay: Positive = 0.5
    latency: Annotated[NonNegative, Field(le=10)] = 0.0
    rate: Positive = 20.0
    values: Mapping[str, Real] = field(default_factory=dict)
    bounds: Mapping[str, Any] = field(default_factory=dict)
    regressor: Literal["delta", "value"] = "delta"
    drift: Positive = 10.0
    held_out: Annotated[Real, Field(gt=0, lt=1)] = 0.25
    restarts: Annotated[Count, Field(le=1000)] | None = None
    seed: Annotated[Index, Field(lt=2**31)] = 0
    engine: Literal["auto", "fused", "eager"] = "auto"
    threads: Count | None = None
