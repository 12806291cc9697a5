"""Bandits. An episode is one pull."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Discrete, Fraction, NonNegative, Observation, Real, Stream, hyper, state
from dopatorch.core.tensors import pick
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import BadValue

ARMS = 10
Probabilities = Annotated[Sequence[Fraction], Field(min_length=1)]


class Bandit(Env):
    """Arms that pay their mean plus Gaussian noise or, given `probabilities`, either 1 or 0.

    Each episode's row has the `action`, whether it was `optimal`, and its expected `regret`.

    Args:
        arms: how many, if neither list is given. Each learner then draws its means from N(0, 1).
        probabilities: with which each arm pays 1.
        means: of Gaussian arms.
        noise: the standard deviation of a Gaussian arm.
        drift: that of a random walk which each mean takes after every pull. Probabilities stay in [0, 1].
        reverse_every: the arms' order is reversed after each block of this many pulls.
    """

    max_steps = 1
    single_step = True
    episodes = 1000

    def __init__(
        self,
        arms: Count = ARMS,
        probabilities: Probabilities | None = None,
        means: Annotated[Sequence[Real], Field(min_length=1)] | None = None,
        noise: NonNegative = 1.0,
        drift: NonNegative = 0.0,
        reverse_every: Count | None = None,
    ) -> None:
        super().__init__()
        if probabilities and means:
            raise BadValue("means", " and probabilities cannot both be given")
        given = probabilities or means
        if given and arms not in (ARMS, len(given)):
            raise BadValue("arms", f"={arms} does not agree with the {len(given)} arms that are listed")
        self.bernoulli = probabilities is not None
        self.drawn = given is None
        self.means = state([float(x) for x in given] if given else torch.zeros(arms))
        self.observations = Discrete(1)
        self.actions = Discrete(self.means.shape[1])
        self.noise = hyper(noise)
        self.drift = hyper(drift) if drift else None
        self.block = state(reverse_every or 2**62)
        self.reversed = state(False)
        self.action = state(0)
        self.regret = state(0.0)
        self.random = Stream()

    def idle_settings(self, scope: Scope) -> Idle:
        if self.bernoulli:
            yield "noise", "Gaussian arms, and so no probabilities"
        if self.settings.get("arms") != self.means.shape[1]:
            yield "arms", "neither probabilities nor means"
        yield from scope.misses("reverse_every", int(self.block))

    def initialise(self) -> None:
        if self.drawn:
            self.means.copy_(self.random.normal(self.means.shape[1]))

    def initialises_anywhere(self) -> bool:
        return not self.drawn

    def on_episode(self, episode: Tensor) -> None:
        self.reversed.copy_(episode // self.block % 2 == 1)

    def reset(self) -> Observation:
        return Observation(torch.zeros_like(self.action))

    def current_means(self) -> Tensor:
        """Returns each arm's expected reward in this episode, (learners, arms)."""
        return torch.where(self.reversed[:, None], self.means.flip(1), self.means)

    def step(self, action: Tensor) -> Outcome:
        arms = self.means.shape[1]
        mean = pick(self.means, torch.where(self.reversed, arms - 1 - action, action))
        self.action.copy_(action)
        self.regret.copy_(self.means.amax(1) - mean)
        if self.bernoulli:
            reward = (self.random.uniform() < mean).to(mean.dtype)
        else:
            reward = mean + self.noise * self.random.normal()
        if self.drift is not None:
            moved = self.means + self.drift[:, None] * self.random.normal(arms)
            self.means.copy_(moved.clamp(0, 1) if self.bernoulli else moved)
        return Outcome(self.reset(), reward, terminated=torch.ones_like(self.reversed))

    def end_episode(self) -> dict[str, Tensor]:
        return {"action": self.action, "optimal": self.regret == 0, "regret": self.regret}


class ReversalBandit(Bandit):
    """Probabilistic reversal learning: the better and the worse arm swap after each block of pulls."""

    episodes = 400

    def __init__(self, probabilities: Probabilities = (0.8, 0.2), reverse_every: Count = 50) -> None:
        super().__init__(probabilities=probabilities, reverse_every=reverse_every)
