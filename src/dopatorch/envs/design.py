"""A conditioning design: phases of trials, each with its cues and its reward. Times are steps of a trial."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from dopatorch.checks import Count, Fraction, Index, Positive, Real

MOST_TRIALS = 10**9  # of one type
Interval = Annotated[Real, Field(ge=1, le=10**6)]


def delay_chances(
    at: Sequence[int], odds: Sequence[float] | None = None, jitter: int = 0, sd: float | None = None
) -> dict[int, float]:
    """Returns the probability of each step at which a reward can come. The arguments are a `Reward`'s."""
    shares: dict[int, float] = defaultdict(float)
    for centre, weight in zip(at, odds or [1.0] * len(at)):
        for lag in range(-jitter, jitter + 1):
            shares[centre + lag] += weight * (math.exp(-((lag / sd) ** 2) / 2) if sd else 1)
    total = sum(shares.values())
    return {step: shares[step] / total for step in sorted(shares)}


class Entry(BaseModel):
    """A piece of a design. Its keys may be written in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        folded = {str(key).lower(): value for key, value in given.items()}
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        if unknown := [key for key in folded if key not in keys]:
            raise ValueError(f"'{unknown[0]}' is not one of {', '.join(keys)}")
        if len(folded) < len(given):
            raise ValueError("a key is given twice")
        return folded


class Cue(Entry):
    """A cue's timing, in steps.

    Attributes:
        at: its onset, by default the task's `cue_at`.
        duration: written `for`. By default it lasts until the reward is due.
        jitter: it comes up to this many steps early or late.
    """

    at: Index | None = None
    duration: Count | None = Field(None, alias="for")
    jitter: Index = 0


class Reward(Entry):
    """A trial's reward. The task's settings hold for whatever is None.

    Attributes:
        at: the step at which it is due, or several, of which one is drawn.
        odds: of those steps. By default they are equal.
        p: the probability that it is paid.
        size: one, or several that are equally likely.
        jitter: it comes up to this many steps early or late.
        sd: the jitter follows a Gaussian with this standard deviation, and is not uniform.
        iti: the mean steps from the end of this trial to the next.
        background: the probability of a reward in each of those steps.
    """

    at: Annotated[tuple[Index, ...], Field(min_length=1)] | None = None
    odds: tuple[Positive, ...] | None = None
    p: Fraction | None = None
    size: Annotated[tuple[Real, ...], Field(min_length=1)] | None = None
    jitter: Index | None = None
    sd: Annotated[Real, Field(ge=0.01)] | None = None
    iti: Interval | None = None
    background: Fraction | None = None

    @field_validator("at", "odds", "size", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple | None) else [given]

    @property
    def is_uneven(self) -> bool:
        """Whether its time is other than one step with a uniform jitter."""
        return self.sd is not None or len(self.at or ()) > 1


class Trial(Entry):
    """A type of trial. One without a reward has p = 0, and still has a time at which the reward is due."""

    count: Annotated[Count, Field(le=MOST_TRIALS)] = 1
    cues: dict[str, Cue] = {}
    reward: Reward = Reward(p=0.0)
    probe: bool = False
    context: Annotated[str, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _agreed(self) -> Self:
        if self.reward.odds is not None and len(self.reward.odds) != len(self.reward.at or ()):
            raise ValueError("the reward needs as many odds as it has times, as in +(at=20|30, odds=3|1)")
        if self.reward.sd and not self.reward.jitter:
            raise ValueError("the reward's sd needs a jitter, at which the Gaussian is cut")
        return self

    @field_validator("cues", mode="before")
    @classmethod
    def _named(cls, cues: Any) -> Any:
        if isinstance(cues, list):
            return {str(name): {} for name in cues}
        return {name: cue or {} for name, cue in cues.items()} if isinstance(cues, dict) else cues

    @field_validator("reward", mode="before")
    @classmethod
    def _given_or_not(cls, reward: Any) -> Any:
        return {"p": None if reward else 0} if isinstance(reward, bool) else reward

    def __str__(self) -> str:
        cues = "".join(name if len(name) == 1 else f"[{name}]" for name in self.cues)
        if self.reward.p == 0:
            return f"{cues}?" if self.probe else f"{cues}-"
        return f"{cues}+?" if self.probe else f"{cues}+"


class Phase(Entry):
    """Types of trial that are run in some `order`. A last phase with `repeat` starts again when it ends."""

    name: str = ""
    order: Literal["shuffled", "alternating", "blocked"] = "shuffled"
    trials: Annotated[tuple[Trial, ...], Field(min_length=1)]
    repeat: bool = False

    @field_validator("order", mode="before")
    @classmethod
    def _any_case(cls, order: Any) -> str:
        return str(order).lower()


class Design(Entry):
    """The phases of an experiment, in turn."""

    phases: tuple[Phase, ...]
    cues: tuple[str, ...]
    """The name of every cue and context, in the order in which the agent sees them."""

    @property
    def trials(self) -> list[Trial]:
        """The types of trial, in the order in which the `trial_type` column numbers them."""
        return [trial for phase in self.phases for trial in phase.trials]

    @property
    def contexts(self) -> set[str]:
        """The names among `cues` that are contexts."""
        return {trial.context for trial in self.trials if trial.context}

    def within(self, context: str | None) -> "Design":
        """Returns the design in which each trial without a context has this one."""
        if not context or all(trial.context for trial in self.trials):
            return self
        phases = []
        for phase in self.phases:
            trials = [
                trial.model_copy(update={"context": trial.context or context}) for trial in phase.trials
            ]
            phases.append(phase.model_copy(update={"trials": tuple(trials)}))
        return Design(phases=tuple(phases), cues=tuple(sorted({*self.cues, context})))

    def probe(self, trial: Trial) -> "Design":
        """Returns the design that is this trial alone, as a probe, with the cues of this design."""
        once = trial.model_copy(update={"count": 1, "probe": True})
        return Design(phases=(Phase(trials=(once,)),), cues=self.cues)
