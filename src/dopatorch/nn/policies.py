"""Policies: from action values or preferences, (learners, actions), to actions."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Discrete, Fraction, NonNegative, Part, Real, Stream, Task, hyper, shared, state
from dopatorch.core.part import redefines
from dopatorch.core.random import any_of, to_uniform, words_to_choose
from dopatorch.core.tensors import pick, share
from dopatorch.errors import BadValue, SettingError
from dopatorch.nn.schedules import Schedule
from dopatorch.rules.choice import allowed, gibbs, greedy, masked


class Policy(Part):
    """The base of policies. A new one defines `probabilities`."""

    inputs: int
    """How many values it takes per learner."""
    remembers: bool = False
    """Whether its choice depends on earlier ones."""

    def __init__(self) -> None:
        super().__init__()
        self.random = Stream()

    def build(self, task: Task) -> None:
        """Fit the policy to the task's actions, and set `inputs`."""
        if not isinstance(task.actions, Discrete):
            raise SettingError(
                f"{type(self).__name__} chooses among discrete actions, and this task's are not"
            )
        self.inputs = task.actions.size

    def probabilities(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        """Returns π, (learners, actions), which is 0 where the mask `legal` is false."""
        raise NotImplementedError

    def log_probability(self, values: Tensor, action: Tensor, legal: Tensor | None = None) -> Tensor:
        """Returns ln π of each learner's action, (learners,)."""
        return pick(self.probabilities(values, legal), action).log()

    def entropy(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        """Returns the entropy of π, (learners,). Only a differentiable policy has it."""
        raise NotImplementedError

    def sample(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        """Returns an action drawn from π: (learners,), or (learners, dimensions) if it is continuous."""
        return self.random.choice(self.probabilities(values, legal))

    def best(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        """Returns what `sample` would without exploring: here one of the most probable actions."""
        return self._any_best(self.probabilities(values, legal), legal)

    def _any_best(self, values: Tensor, legal: Tensor | None) -> Tensor:
        return any_of(greedy(values, legal), self.random.bits(words_to_choose(values.shape[1])))

    def begin_episode(self) -> None:
        """Forget the last episode, if the policy has a memory of its own."""

    def observe(self, action: Tensor) -> None:
        """Note the action that was taken."""


def _normalised(odds: Tensor) -> Tensor:
    return share(odds, odds.sum(1, keepdim=True))


class EpsilonGreedy(Policy):
    """With probability ε any legal action, otherwise one of the best. Ties break at random.

    Args:
        epsilon: ε.
        schedule: anneals ε.
    """

    def __init__(self, epsilon: Fraction = 0.1, schedule: Schedule | None = None) -> None:
        super().__init__()
        self.epsilon = hyper(epsilon)
        self.schedule = schedule or Schedule()
        if self.schedule.end > 1:
            raise BadValue("schedule.end", f"={self.schedule.end.item():g} is not valid: ε is at most 1")

    def idle_settings(self, scope: Scope) -> Idle:
        yield from self.schedule.idle_with(epsilon=self.epsilon)

    def settle(self) -> None:
        self.schedule.stop(self.epsilon)

    def exploit(self, values: Tensor, legal: Tensor | None) -> Tensor:
        """Returns the odds of the actions when not exploring, (learners, actions)."""
        return greedy(values, legal).to(values.dtype)

    def probabilities(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        epsilon = self.schedule(self.epsilon)[:, None]
        exploring = _normalised(allowed(values, legal))
        exploiting = _normalised(self.exploit(values, legal))
        return epsilon * exploring + (1 - epsilon) * exploiting

    def sample(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        if redefines(self, EpsilonGreedy, "probabilities", "exploit"):
            return super().sample(values, legal)
        bits = self.random.bits(words_to_choose(values.shape[1]) + 1)
        explores = to_uniform(bits[:, -1:]) < self.schedule(self.epsilon)[:, None]
        candidates = greedy(values, legal) | (explores if legal is None else explores & legal)
        return any_of(candidates, bits[:, :-1])

    def best(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        if redefines(self, EpsilonGreedy, "probabilities"):
            return super().best(values, legal)
        return self.random.choice(self.exploit(values, legal))


class Straightening(EpsilonGreedy):
    """ε-greedy for an animal that prefers to run straight (after Tamosiunaite et al. 2008).

    While all legal values are 0, it draws its turn from P. Otherwise it takes the action that maximises
    (1 − m)·Q / Σ|Q| + m·P(turn).

    Args:
        epsilon: ε.
        mixing: m.
        turns: P for evenly spaced turns from 0° to 180°, the same to either side.
        heading: the direction faced at the start of an episode, in degrees anticlockwise from east.
        schedule: anneals ε.
    """

    remembers = True

    def __init__(
        self,
        epsilon: Fraction = 0.2,
        mixing: Fraction = 0.0,
        turns: Annotated[Sequence[Fraction], Field(min_length=2)] = (0.5, 0.156, 0.063, 0.031, 0.0),
        heading: Real = 90.0,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(epsilon, schedule)
        self.mixing = hyper(mixing)
        self.turns = turns
        self.heading = math.radians(heading)

    def build(self, task: Task) -> None:
        super().build(task)
        directions = getattr(task.actions, "coordinates", None)
        if directions is None or directions.shape[1] != 2:
            raise SettingError(
                "Straightening needs actions that are directions in a plane; this task's are not"
            )
        angles = np.arctan2(*directions.double().numpy().T[::-1])
        turn = np.abs((angles[:, None] - angles + math.pi) % (2 * math.pi) - math.pi) / math.pi
        odds = np.interp(turn.round(6), np.linspace(0, 1, len(self.turns)), self.turns)
        self.turn_odds = shared(odds.tolist())
        self.first_action = int(np.cos(angles - self.heading).argmax())
        self.last_action = state(self.first_action)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if self.epsilon == 1 and self.schedule.kind == "constant":
            yield "mixing turns heading", "epsilon below 1"

    def begin_episode(self) -> None:
        self.last_action.fill_(self.first_action)

    def observe(self, action: Tensor) -> None:
        self.last_action.copy_(action)

    def exploit(self, values: Tensor, legal: Tensor | None) -> Tensor:
        possible = allowed(values, legal)
        straight = self.turn_odds[self.last_action]
        m = self.mixing[:, None]
        total = (values.abs() * possible).sum(1, keepdim=True)
        informed = super().exploit((1 - m) * share(values, total) + m * straight, legal)
        cornered = (straight * possible).sum(1, keepdim=True) == 0
        return torch.where(total > 0, informed, torch.where(cornered, possible, straight * possible))


class Gibbs(Policy):
    """The softmax π(a) ∝ exp(β·p_a).

    Args:
        beta: the inverse temperature β.
        schedule: anneals β.
    """

    def __init__(self, beta: NonNegative = 1.0, schedule: Schedule | None = None) -> None:
        super().__init__()
        self.beta = hyper(beta)
        self.schedule = schedule or Schedule()

    def idle_settings(self, scope: Scope) -> Idle:
        yield from self.schedule.idle_with(beta=self.beta)

    def settle(self) -> None:
        self.schedule.stop(self.beta)

    def preferences(self, values: Tensor) -> Tensor:
        """Returns p, (learners, actions)."""
        return values

    def _exponents(self, values: Tensor, legal: Tensor | None) -> Tensor:
        return masked(self.schedule(self.beta)[:, None] * self.preferences(values), legal)

    def probabilities(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        return self._exponents(values, legal).softmax(1)

    def _logarithms(self, values: Tensor, legal: Tensor | None) -> Tensor:
        """ln π, which holds where π underflows."""
        if redefines(self, Gibbs, "probabilities"):
            pi = self.probabilities(values, legal)
            return torch.where(pi > 0, pi.where(pi > 0, 1).log(), -torch.inf)  # with no NaN in its gradient
        return gibbs(self.preferences(values), self.schedule(self.beta), legal)

    def sample(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        if redefines(self, Gibbs, "probabilities"):
            return super().sample(values, legal)
        exponents = self._exponents(values, legal)
        return self.random.choice((exponents - exponents.amax(1, keepdim=True)).exp())  # odds will do

    def log_probability(self, values: Tensor, action: Tensor, legal: Tensor | None = None) -> Tensor:
        return pick(self._logarithms(values, legal), action)

    def entropy(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        log_pi = self._logarithms(values, legal)
        finite = torch.where(log_pi > -torch.inf, log_pi, 0)
        return -(log_pi.exp() * finite).sum(1)

    def best(self, values: Tensor, legal: Tensor | None = None) -> Tensor:
        if redefines(self, Gibbs, "probabilities"):
            return super().best(values, legal)
        return self._any_best(self.preferences(values), legal)
