"""Score functions, by automatic differentiation."""

from collections.abc import Callable

import torch
from torch import Tensor

from dopatorch.errors import SettingError


def score(log_probability: Callable[[Tensor], Tensor], preferences: Tensor) -> Tensor:
    """Returns ∂ ln π(a)/∂ preferences, (learners, inputs), from a function that gives ln π(a), (learners,).

    An approximator's `gradient` carries it on to ψ = ∂ ln π(a)/∂θ, and touches only the weights in use.
    """
    with torch.enable_grad():  # torch.func gives the same, after a second of imports
        leaf = preferences.detach().requires_grad_()
        log_pi = log_probability(leaf)
        if not log_pi.requires_grad:
            raise SettingError("a policy gradient needs a differentiable policy, such as policy=gibbs")
        return torch.autograd.grad(log_pi.sum(), leaf)[0]
