"""The settings of `dopatorch.fit` and of its command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from dopatorch.animals.fitting.design import COLUMNS
from dopatorch.checks import Count, Index, Real

DRAWS = 200
Code = str | bool | int | float
"""What a cell of the column of choices may hold."""


@dataclass(frozen=True)
class FitSettings:
    """How a table of trials is read and fitted.

    Attributes:
        columns: the heading, or the number from 1, of `subject`, `choice`, `reward`, `session`, `trial`,
            `group`, `stimulus`, `state`, `step` and `options`. `auto` looks for the usual headings, and None
            goes without. Several columns of rewards are added up, and several of subjects, sessions or states
            are joined. Two of choices are those of a two-step task. `schedule` lists a column for each arm,
            with its chance of the higher reward.
        arms: the codes of the options. They are needed where there are more than two.
        positions: the choice code for each of `columns.options`, if a choice names a side and not an option.
        missed: the codes for no response. A blank choice always is one.
        rewards: the values that a reward may take, or `any`.
        bounds: by parameter, for every model that has it: `{"beta": (0, 50)}`.
        priors: likewise: `{"alpha": ("beta", 2, 2)}`.
        hierarchical: whether the subjects are fitted together, as draws from one population.
        intervals: the level of each estimate's interval. None goes without.
        draws: how many independent draws the intervals of a hierarchical fit should be worth.
        held_out: the share of each subject's choices, at the end, that a second fit leaves out and predicts.
        frequency_prior: the count of subjects that each model starts with in random-effects selection.
        restarts: the searches for each subject. None is five for each free parameter, or two if hierarchical.
        simulations: how many subjects are simulated from each fit, to check it in the figures.
        confusion: whether every model is fitted to those subjects, to show how often the true one wins.
        seed: of the starting points and the simulations.
        threads: None is one per core.
    """

    columns: Mapping[str, str | int | list[str | int] | None] = field(
        default_factory=lambda: dict.fromkeys(COLUMNS, "auto")
    )
    arms: Sequence[Code] | None = None
    positions: Sequence[Code] | None = None
    missed: Code | Sequence[Code] | None = None
    rewards: Sequence[Real] | Literal["any"] | None = None
    bounds: Mapping[str, Any] = field(default_factory=dict)
    priors: Mapping[str, Any] = field(default_factory=dict)
    hierarchical: bool = False
    intervals: Annotated[Real, Field(ge=0.5, le=0.9999)] | None = 0.95
    draws: Annotated[Count, Field(ge=20, le=20_000)] = DRAWS
    held_out: Annotated[Real, Field(gt=0, lt=1)] | None = None
    frequency_prior: Annotated[Real, Field(ge=0.01, le=1000)] = 1.0
    restarts: Annotated[Count, Field(le=1000)] | None = None
    simulations: Index = 100
    confusion: bool = True
    seed: Annotated[Index, Field(lt=2**31)] = 0
    engine: Literal["auto", "fused", "eager"] = "auto"
    threads: Count | None = None
