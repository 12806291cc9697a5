"""Metrics G on a policy's weights. Steepest ascent under one goes along G⁻¹·∇J."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Gradient, NonNegative, Part, Real, hyper, shared
from dopatorch.errors import BadValue
from dopatorch.rules.natural import conjugate_gradients, natural_gradient, outer

Scores = Callable[[Callable[[Gradient, Tensor], object]], None]
"""Calls its argument with the score ψ and the weight (learners,) of each step in a batch."""

DIRECT_UP_TO = 256  # weights; beyond this, conjugate gradients are quicker
MOST_HELD = 4096  # weights; one learner's matrix then takes 67 MB


class Metric(Part):
    """The base of metrics. A new one defines `matrix` or, if that is too large to hold, `direction`.

    Args:
        damping: what is added to G's diagonal.
    """

    size: int

    def __init__(self, damping: NonNegative = 1e-3) -> None:
        super().__init__()
        self.damping = hyper(damping)

    def build(self, size: int) -> None:
        """Prepare for a policy with this many weights."""
        self.size = size

    def matrix(self, weight: Tensor, scores: Scores) -> Tensor:
        """Returns G, (learners, size, size), at the policy's weights (learners, size)."""
        raise NotImplementedError

    def direction(self, gradient: Tensor, weight: Tensor, scores: Scores) -> Tensor:
        """Returns (G + damping·I)⁻¹·∇J, (learners, size)."""
        return natural_gradient(self.matrix(weight, scores), gradient, self.damping)


class Identity(Metric):
    """The Euclidean metric, under which the direction is the ordinary gradient."""

    def __init__(self) -> None:
        super().__init__(0.0)

    def direction(self, gradient: Tensor, weight: Tensor, scores: Scores) -> Tensor:
        return gradient


class Fisher(Metric):
    """F = Σ_t weight_t·ψ_t·ψ_tᵀ, estimated from the same steps as the gradient.

    Args:
        damping: what is added to F's diagonal.
        solver: `direct` forms F. `conjugate` needs only its products with vectors, each of which is a pass
            over the steps. `auto` forms F for up to 256 weights.
        iterations: of conjugate gradients.
    """

    def __init__(
        self,
        damping: NonNegative = 0.1,
        solver: Literal["auto", "direct", "conjugate"] = "auto",
        iterations: Count = 10,
    ) -> None:
        super().__init__(damping)
        self.solver = solver
        self.iterations = iterations

    def build(self, size: int) -> None:
        super().build(size)
        if self.solver == "direct" and size > MOST_HELD:
            raise BadValue(
                "agent.metric.solver",
                f"=direct takes up to {MOST_HELD:,} weights, and the policy has {size:,}; use conjugate",
            )
        self.direct = self.solver == "direct" or (self.solver == "auto" and size <= DIRECT_UP_TO)

    def idle_settings(self, scope: Scope) -> Idle:
        if self.direct:
            yield "iterations", "solver=conjugate"

    def matrix(self, weight: Tensor, scores: Scores) -> Tensor:
        fisher = weight.new_zeros(len(weight), self.size, self.size)
        scores(lambda psi, share: outer(psi.times(share), psi, self.size).add_to(fisher))
        return fisher

    def product(self, vector: Tensor, scores: Scores) -> Tensor:
        """Returns (F + damping·I)·v, (learners, size), without forming F."""
        image = self.damping[:, None] * vector
        scores(lambda psi, share: psi.times(share * psi.dot(vector)).add_to(image))
        return image

    def direction(self, gradient: Tensor, weight: Tensor, scores: Scores) -> Tensor:
        if self.direct:
            return super().direction(gradient, weight, scores)
        return conjugate_gradients(lambda vector: self.product(vector, scores), gradient, self.iterations)


class FixedMetric(Metric):
    """A matrix of one's own.

    Args:
        rows: a symmetric, positive definite matrix, with a row for each of the policy's weights.
    """

    def __init__(self, rows: Annotated[Sequence[Sequence[Real]] | np.ndarray, Field(min_length=1)]) -> None:
        super().__init__(0.0)
        if any(np.shape(row) != (len(rows),) for row in rows):
            raise BadValue("rows", " must form a square matrix")
        matrix = np.asarray(rows, float)
        if not np.allclose(matrix, matrix.T) or not np.linalg.eigvalsh(matrix).min() > 0:
            raise BadValue("rows", " must form a symmetric, positive definite matrix")
        self.rows = shared(matrix.tolist())

    def build(self, size: int) -> None:
        super().build(size)
        if size != len(self.rows):
            raise BadValue("agent.metric.rows", f" has {len(self.rows)} rows, and the policy {size} weights")

    def matrix(self, weight: Tensor, scores: Scores) -> Tensor:
        return self.rows.expand(len(weight), -1, -1)
