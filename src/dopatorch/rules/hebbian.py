"""Correlation-based learning in discrete time. Inputs u and weights w are (learners, inputs).

Each rule gives one step's change of every weight, before it is scaled by the rate μ.
"""

from torch import Tensor


def low_pass(u: Tensor, x: Tensor, rate: Tensor) -> Tensor:
    """Returns u after one step of a filter that follows x."""
    return u + rate * (x - u)


def output(w: Tensor, u: Tensor) -> Tensor:
    """Returns v = Σ_j w_j·u_j, (learners, 1)."""
    return (w * u).sum(1, keepdim=True)


def hebb(w: Tensor, u: Tensor) -> Tensor:
    """Returns u·v."""
    return u * output(w, u)


def differential(before: Tensor, u: Tensor, slope: Tensor, midpoint: bool = True) -> Tensor:
    """Returns each input times the change (learners, 1) of some signal over the step.

    With u taken at the step's midpoint, an input's correlation with its own derivative sums to ½u², which is
    0 once the input has died away. Taken at the step's end, it leaves a surplus that makes the weight grow.
    """
    return ((before + u) / 2 if midpoint else u) * slope


def iso(w: Tensor, before: Tensor, u: Tensor, midpoint: bool = True) -> Tensor:
    """Returns u·v′ with v′ = Σ_j w_j·u_j′, the differential Hebbian rule."""
    return differential(before, u, output(w, u - before), midpoint)


def ico(before: Tensor, u: Tensor, midpoint: bool = True) -> Tensor:
    """Returns u·u₀′: the reflex input takes the output's place, so that no input meets itself."""
    return differential(before, u, (u - before)[:, :1], midpoint)


def relevance_gate(before: Tensor, relevance: Tensor) -> Tensor:
    """Returns ISO3's third factor M: the rectified derivative of a filtered relevance signal."""
    return (relevance - before).clamp(min=0)


def stdp_window(interval: Tensor, a: float, b: float, sigma: float) -> Tensor:
    """Returns Δw₁/μ of ISO and ICO for each interval from x₁ to x₀ in continuous time; w₀ = 1, w₁ ≈ 0."""
    gap = interval.abs()
    return interval.sign() * (b - a) / (2 * (a + b) * sigma**2) * ((-a * gap).exp() - (-b * gap).exp())


def hebb_window(interval: Tensor, a: float, b: float, sigma: float) -> Tensor:
    """Returns the same for plain Hebbian learning, which cannot tell which input came first."""
    gap = interval.abs()
    return (b - a) / (2 * (a + b) * sigma**2) * ((-a * gap).exp() / a - (-b * gap).exp() / b)
