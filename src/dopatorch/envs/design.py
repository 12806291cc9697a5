"""A conditioning design: phases of trials, each with its cues and its reward. Times are steps of a trial."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from dopatorch.checks import Count, Fraction, Index, Real

MOST_TRIALS = 10**9  # of one type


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
        at: the step at which it is due.
        p: the probability that it is paid.
        size: one, or several that are equally likely.
        jitter: it comes up to this many steps early or late.
    """

    at: Index | None = None
    p: Fraction | None = None
    size: Annotated[tuple[Real, ...], Field(min_length=1)] | None = None
    jitter: Index | None = None

    @field_validator("size", mode="before")
    @classmethod
    def _listed(cls, size: Any) -> Any:
        return size if isinstance(size, list | tuple | None) else [size]


class Trial(Entry):
    """A type of trial. One without a reward has p = 0, and still has a time at which the reward is due."""

    count: Annotated[Count, Field(le=MOST_TRIALS)] = 1
    cues: dict[str, Cue] = {}
    reward: Reward = Reward(p=0.0)
    probe: bool = False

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
    """Every cue's name, in the order in which the agent sees them."""

    @property
    def trials(self) -> list[Trial]:
        """The types of trial, in the order in which the `trial_type` column numbers them."""
        return [trial for phase in self.phases for trial in phase.trials]

    def probe(self, trial: Trial) -> "Design":
        """Returns the design that is this trial alone, as a probe, with the cues of this design."""
        once = trial.model_copy(update={"count": 1, "probe": True})
        return Design(phases=(Phase(trials=(once,)),), cues=self.cues)
