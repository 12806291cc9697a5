"""Differentiable policies besides the softmax: a coin, and a Gaussian for continuous actions."""

import math

import torch
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Box, Discrete, Positive, Task, hyper
from dopatorch.errors import BadValue, SettingError
from dopatorch.nn.policies import Gibbs, Policy
from dopatorch.nn.schedules import Schedule


class Logistic(Gibbs):
    """For two actions, with one preference x: action 1 has the probability 1 / (1 + exp(−β·x)).

    Args:
        beta: the inverse temperature β.
        schedule: anneals β.
    """

    def build(self, task: Task) -> None:
        if not isinstance(task.actions, Discrete) or task.actions.size != 2:
            raise SettingError("Logistic chooses between two actions, and this task has others")
        self.inputs = 1

    def preferences(self, values: Tensor) -> Tensor:
        return values * torch.arange(2, device=values.device)


class Gaussian(Policy):
    """Each dimension of the action is normal, and the preferences are its mean.

    Actions are not clipped, since that would bias the score. A task keeps them within its own limits.

    Args:
        sigma: the standard deviation.
        learn_sigma: a further preference x for each dimension makes the standard deviation σ·exp(x).
        schedule: anneals σ.
    """

    def __init__(
        self, sigma: Positive = 0.5, learn_sigma: bool = False, schedule: Schedule | None = None
    ) -> None:
        super().__init__()
        self.sigma = hyper(sigma)
        self.learn_sigma = learn_sigma
        self.schedule = schedule or Schedule()
        if self.schedule.kind != "constant" and self.schedule.end == 0:
            raise BadValue("schedule.end", "=0 is not valid: a Gaussian's σ must stay above 0")

    def build(self, task: Task) -> None:
        if not isinstance(task.actions, Box):
            raise SettingError("Gaussian draws continuous actions, and this task's are discrete")
        self.dimensions = task.actions.dimensions
        self.inputs = 2 * self.dimensions if self.learn_sigma else self.dimensions

    def idle_settings(self, scope: Scope) -> Idle:
        yield from self.schedule.idle_with(sigma=self.sigma)

    def settle(self) -> None:
        self.schedule.stop(self.sigma)

    def moments(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the mean and the standard deviation, each (learners, dimensions)."""
        mean = values[:, : self.dimensions]
        sigma = self.schedule(self.sigma)[:, None]
        return mean, sigma * values[:, self.dimensions :].exp() if self.learn_sigma else sigma.expand_as(mean)

    def probabilities(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        raise SettingError("Gaussian has a density, and no probability for each action")

    def log_probability(self, values: Tensor, action: Tensor, legal: Tensor | None = None) -> Tensor:
        mean, sigma = self.moments(values)
        return -(((action - mean) / sigma).square() / 2 + (sigma * math.sqrt(2 * math.pi)).log()).sum(1)

    def entropy(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        _, sigma = self.moments(values)
        return (sigma * math.sqrt(2 * math.pi * math.e)).log().sum(1)

    def sample(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        mean, sigma = self.moments(values)
        return mean + sigma * self.random.normal(self.dimensions)

    def best(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        return self.moments(values)[0].clone()
