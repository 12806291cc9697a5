"""The timing of neural SARSA, in ticks, and the discount and the learning rate that follow from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

Gate = Literal["local", "global"]


@dataclass(frozen=True)
class Timing:
    """A visit switches an input on for `duration` (S) ticks, and the next starts after a `gap` (T).

    Inputs are low-pass filtered with the time constant `theta`. A gate stays open for `length` (L) ticks. It
    opens `offset` (O) ticks after its own input ends if it is local, or after any input starts if global.
    """

    gate: Gate
    duration: int
    gap: int
    theta: float
    offset: int
    length: int

    @property
    def period(self) -> int:
        """The ticks from one visit to the next."""
        return self.duration + self.gap

    @property
    def opening(self) -> int:
        """When the gate opens, counted from the start of the successor's input."""
        return self.offset - self.gap if self.gate == "local" else self.offset

    def hump(self, age: np.ndarray) -> np.ndarray:
        """Returns u, this many ticks after its input started."""
        risen = -np.expm1(-np.clip(age, 0, self.duration) / self.theta)
        return risen * np.exp(-np.maximum(age - self.duration, 0) / self.theta)

    def overlap(self, learning: int, other: int) -> float:
        """Returns ∫ u·u′ over one gate, for two visits counted back from the successor, which is 0."""
        ticks = self.opening + np.arange(self.length + 1)
        u = self.hump(ticks + learning * self.period)
        changing = self.hump(ticks + other * self.period)
        return float((u[:-1] + u[1:]) / 2 @ np.diff(changing))

    @cached_property
    def kappa(self) -> float:
        """κ: how much of its own weight a synapse loses in a visit, per unit of μ."""
        return -self.overlap(1, 1) - (self.overlap(0, 0) if self.gate == "global" else 0)

    @cached_property
    def tau(self) -> float:
        """τ: how much it gains of the reward and of its successor's weight."""
        return self.overlap(1, 0)

    @cached_property
    def tau_back(self) -> float:
        """τ₋: how much it loses of its predecessor's weight, under a global gate."""
        return -self.overlap(0, 1) if self.gate == "global" else 0.0

    @property
    def gamma(self) -> float:
        """The positive root of τ₋·γ² + κ·γ − τ = 0, which for a local gate is τ/κ."""
        return 2 * self.tau / (self.kappa + math.sqrt(max(0, self.kappa**2 + 4 * self.tau_back * self.tau)))

    def fault(self) -> str | None:
        """Returns why weights would not settle on values, or None if they would."""
        if self.kappa <= 1e-9:
            return f"κ = {self.kappa:.3g}, and weights settle only if κ > 0: the gate must see an input fall"
        if self.opening + self.length > self.duration:
            return "a gate that is still open when the next input ends: shorten its length"
        if self.tau <= 0:
            return "γ = 0: the gate is shut whenever an input overlaps the rise of the next"
        if self.gamma > 1 + 1e-4:  # with no gap, a hump that is not quite 1 high puts γ just above 1
            return f"γ = {self.gamma:.4g}, and values grow without bound if γ > 1: open the gate earlier"
        return None
