"""The states of the two-step task."""

from dataclasses import dataclass

from dopatorch.core.spaces import Discrete

COMMON = 0.7
"""The usual probability that first choice c leads to second state c."""


@dataclass(frozen=True)
class TwoStages(Discrete):
    """State 0 is the first stage, and 1 + s is second state s. Choice b there ends in 3 + 2s + b."""

    size: int = 7
