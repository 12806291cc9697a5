"""A model is an agent, some of whose settings are free."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import special

from dopatorch.agents import Agent
from dopatorch.checks import Positive, Real, validate
from dopatorch.errors import BadValue

Shape = Annotated[Real, Field(ge=1)]  # below 1 the density has no maximum


def _normal(x: np.ndarray, mean: Real, sd: Positive) -> np.ndarray:
    return -(((x - mean) / sd) ** 2) / 2 - math.log(sd * math.sqrt(2 * math.pi))


def _beta(x: np.ndarray, a: Shape, b: Shape) -> np.ndarray:
    return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)


def _gamma(x: np.ndarray, shape: Shape, scale: Positive) -> np.ndarray:
    return special.xlogy(shape - 1, x / scale) - x / scale - math.lgamma(shape) - math.log(scale)


LOG_DENSITIES: dict[str, Any] = {"normal": _normal, "beta": _beta, "gamma": _gamma}
SUPPORTS = {"normal": (-math.inf, math.inf), "beta": (0, 1), "gamma": (0, math.inf)}


@dataclass(frozen=True)
class Parameter:
    """A setting of the agent that a fit estimates.

    Attributes:
        setting: its dotted name, such as `policy.beta`.
        bounds: the least and the greatest value. Equal bounds fix it.
        prior: `("normal", mean, sd)`, `("beta", a, b)` or `("gamma", shape, scale)`.
    """

    setting: str
    bounds: tuple[Real, Real]
    prior: tuple[Literal["normal", "beta", "gamma"], Real, Real] | None = None

    def __post_init__(self) -> None:
        validate(Parameter, self.setting, self.bounds, self.prior)
        low, high = self.bounds
        if low > high:
            raise BadValue("bounds", f"={list(self.bounds)} is not valid: the lower bound comes first")
        if self.prior:
            kind, *numbers = self.prior
            try:
                validate(LOG_DENSITIES[kind], np.zeros(0), *numbers)
            except BadValue as error:
                raise BadValue("prior", f"={list(self.prior)}: {error}") from None
            if low < SUPPORTS[kind][0] or high > SUPPORTS[kind][1]:
                raise BadValue("prior", f"={list(self.prior)} does not cover the bounds {list(self.bounds)}")

    def log_prior(self, x: np.ndarray) -> np.ndarray:
        """The log density at each of `x`, or 0 without a prior."""
        return LOG_DENSITIES[self.prior[0]](x, *self.prior[1:]) if self.prior else np.zeros_like(x)


@dataclass(frozen=True)
class Model:
    """An agent, and the settings of it that a fit estimates.

    Attributes:
        name: what the results call the model.
        agent: it meets the recorded task, in which each trial is an episode.
        parameters: by the names that the results give them.
    """

    name: str
    agent: Agent
    parameters: Mapping[str, Parameter]

    def __post_init__(self) -> None:
        validate(Model, self.name, self.agent, self.parameters)

    @property
    def free(self) -> dict[str, Parameter]:
        """The parameters that their bounds do not fix."""
        return {name: each for name, each in self.parameters.items() if each.bounds[0] < each.bounds[1]}

    def agent_at(self, values: Mapping[str, float]) -> Agent:
        """A new agent with these parameters. Those that are not given are midway between their bounds."""
        settings = {
            each.setting: float(values.get(name, sum(each.bounds) / 2))
            for name, each in self.parameters.items()
        }
        return self.agent.replace(**settings)

    def table(self, subjects: pd.Index, values: np.ndarray) -> pd.DataFrame:
        """A row for each subject, with the fixed parameters and these free ones, (subjects, free)."""
        fixed = {name: float(each.bounds[0]) for name, each in self.parameters.items()}
        return pd.DataFrame(
            {"subject": subjects, "model": self.name} | fixed | dict(zip(self.free, values.T))
        )

    def scaled(self, shares: np.ndarray) -> np.ndarray:
        """The free parameters, (..., free), that lie these shares of the way between their bounds."""
        low, high = np.reshape([each.bounds for each in self.free.values()], (-1, 2)).T
        return low * (1 - shares) + high * shares

    def log_prior(self, values: np.ndarray) -> np.ndarray:
        """The log density of each row of free parameters, (rows, free)."""
        densities = (each.log_prior(x) for each, x in zip(self.free.values(), values.T))
        return sum(densities, np.zeros(len(values)))
