"""`Learnt`: the one owner of a weight update."""

import torch
from torch import Tensor

from dopatorch.core import Gradient, Part
from dopatorch.errors import SettingError
from dopatorch.learning.traces import Trace
from dopatorch.nn import Approximator, Optimiser, Schedule, Update
from dopatorch.nn.network import Network, renew_noise


class _Bare(Approximator):
    """Weights that an agent reads for itself."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight


class Learnt(Part):
    """A function with its trace and its optimiser: e ← γλ·e + ∇, and then θ += α·δ·e or what replaces that.

    Make it in an agent's `build`. It holds the agent's own hyperparameters, and reads them at each step.

    Args:
        function: an approximator that has been built, or a tensor from `weights()`.
        rate: α, from `hyper()`.
        schedule: anneals α.
        trace: without one, e = ∇.
        optimiser: by default the function's own.
    """

    def __init__(
        self,
        function: Tensor | Approximator,
        rate: Tensor,
        schedule: Schedule | None = None,
        trace: Trace | None = None,
        optimiser: Optimiser | None = None,
    ) -> None:
        super().__init__()
        self.function = _Bare(function) if isinstance(function, Tensor) else function
        if not hasattr(self.function, "weight"):
            raise SettingError("Learnt needs a function that has weights; call its build(features, outputs)")
        self.rate = rate
        self.schedule = schedule
        self.trace = trace
        self.optimiser = optimiser or self.function.optimiser
        self.optimiser.build(self.function.weight)
        if trace:
            trace.build(self.function.weight)

    def reinforce(
        self,
        gradient: Gradient,
        error: Tensor | None = None,
        *,
        where: Tensor | None = None,
        target: Tensor | None = None,
    ) -> None:
        """Take one step of learning.

        Args:
            gradient: ∇, such as `function.eligibility(code, action)`.
            error: δ, (learners,). Without it the gradient is followed as it is.
            where: true for the learners that take the step, (learners,). It does not go with a trace.
            target: what δ is the distance to, (learners,). Only `TowardTarget` needs it.
        """
        self.apply_change(self.propose(gradient, error, where=where, target=target), where)

    def descend(self, gradient: Gradient, where: Tensor) -> None:
        """Take a step down a loss's gradient, for the learners of `where`. As in PyTorch, 0 is a step too."""
        rate = self.schedule(self.rate) if self.schedule else self.rate
        gradient = gradient._replace(values=torch.where(where[:, None, None], gradient.values, 0))
        update = Update(self.function.weight, gradient, gradient, -torch.ones_like(rate), rate, taken=where)
        self.apply_change(self.optimiser(update), where)

    def propose(
        self,
        gradient: Gradient,
        error: Tensor | None = None,
        *,
        where: Tensor | None = None,
        target: Tensor | None = None,
    ) -> Gradient:
        """The first half of `reinforce`. Returns the change, and leaves the weights as they are."""
        rate = self.schedule(self.rate) if self.schedule else self.rate
        error = torch.ones_like(rate) if error is None else error
        if where is not None:
            if self.trace:
                raise SettingError("a trace moves on at every step, so reinforce() takes no where= with one")
            gradient = gradient.times(where)
            error = torch.where(where, error, 0)
        eligibility = self.trace(gradient) if self.trace else gradient
        return self.optimiser(Update(self.function.weight, gradient, eligibility, error, rate, target))

    def apply_change(self, change: Gradient, where: Tensor | None = None) -> None:
        """The second half of `reinforce`: add a change, or a sum of them, to the weights."""
        self.function.add(change)
        self.optimiser.constrain(self.function.weight, where)
        if isinstance(self.function, Network):
            renew_noise(self.function, where)
