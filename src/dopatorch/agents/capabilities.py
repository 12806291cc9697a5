"""What some agents can tell an analysis, which asks `isinstance(agent, capability)` and never for a class.

Any agent that has a capability's methods has the capability.
"""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from torch import Tensor

from dopatorch.agents.base import Situation
from dopatorch.rules.gates import Timing


@runtime_checkable
class FollowsFixedPolicy(Protocol):
    """It only predicts: its values are those of a policy that it does not improve."""

    def behaviour(self, place: Tensor, legal: Tensor | None) -> Tensor:
        """Returns the policy that is followed at these states of a finite task, (learners, actions)."""

    def evaluated_policy(self, place: Tensor, legal: Tensor | None) -> Tensor:
        """Returns the policy whose values are learnt, (learners, actions)."""

    def is_plain_td(self) -> bool:
        """Returns whether one learner's rule is θ += α·ρ·δ·∇V, with no trace and a constant α."""


@runtime_checkable
class HasHiddenLayers(Protocol):
    """Layers of stochastic units lie between its features and its actor."""

    @property
    def layers(self) -> Sequence[Any]:
        """From the one that sees the features to the one that the actor sees."""


@runtime_checkable
class FollowsMetric(Protocol):
    """Its actor takes steps along G⁻¹·∇J, where G is its `metric`."""

    def ascent_time(self, episodes: int) -> float:
        """Returns the time for which one learner follows dθ/dt = G⁻¹·∇J, or 0 if its mean path differs."""


@runtime_checkable
class LearnsFromCorrelations(Protocol):
    """One neuron whose weights follow correlations between its filtered inputs."""

    def window(self, interval: Tensor) -> Tensor | None:
        """Returns one learner's Δw₁/μ from a pairing at each interval, or None if it has no closed form."""


@runtime_checkable
class HasSuccessors(Protocol):
    """It learns which features follow a state."""

    def successor_features(self, situation: Situation) -> Tensor:
        """Returns ψ(s), (learners, features)."""


@runtime_checkable
class ReplaysInBouts(Protocol):
    """It backs up remembered steps at the start of an episode, and at its end."""

    def bouts(self) -> tuple[Tensor, Tensor]:
        """Returns the states and the actions of the latest two, (learners, 2, backups), or −1 for none."""


@runtime_checkable
class HasTiming(Protocol):
    """Its discount and its rate follow from the timing of its inputs."""

    def timing(self, learner: int = 0) -> Timing:
        """Returns that of one learner."""


@runtime_checkable
class MapsRates(Protocol):
    """It records how each of its features fires by place and by heading."""

    def rate_maps(self) -> Tensor:
        """Returns (learners, cells, y, x), which is NaN in the squares that were never visited."""

    def heading_curves(self) -> Tensor:
        """Returns (learners, cells, headings), at equal angles from east on. It is NaN likewise."""
