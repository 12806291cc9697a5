"""Tasks for correlation-based learning. Each shows a reflex input, a predictor and a relevance signal."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dopatorch.checks import Idle, Scope
from dopatorch.core import Box, Count, Fraction, Index, Observation, state
from dopatorch.core.tensors import pick
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import BadValue
from dopatorch.nn.filters import Cascade

Offset = Annotated[int, Field(strict=True, gt=-(2**31), lt=2**31)]


class _Trials(Env):
    observations = Box((-math.inf,) * 3, (math.inf,) * 3)
    actions = Box((-math.inf,), (math.inf,))

    def __init__(self, length: int, last_event: int) -> None:
        super().__init__()
        if length <= last_event:
            raise BadValue("length", f"={length} ends the trial before its event at step {last_event}")
        self.max_steps = length
        self.t = state(0)

    def idle_settings(self, scope: Scope) -> Idle:
        if scope.max_steps != self.max_steps:
            yield "length", "max_steps=null"

    def _outcome(self, observation: Observation, reward: Tensor, before: Tensor) -> Outcome:
        """No step is terminal. Each records x₀ and x₁ as they were `before` it."""
        terminated = torch.zeros_like(reward, dtype=torch.bool)
        return Outcome(observation, reward, terminated, signals={"x": before[:, :2]})


class Pairing(_Trials):
    """Open loop: in each trial a pulse on x₁, and `interval` steps later one on x₀. Actions have no effect.

    Args:
        interval: T, which is negative if x₀ comes first.
        pairings: the number of trials after which x₀ stays away, if it ever does.
        relevance: the steps from x₁ to the relevance pulse, by default `interval`. This pulse never stays
            away, since a gate that is shut would prove nothing about stability.
        length: the steps in a trial.
    """

    def __init__(
        self,
        interval: Offset = 3,
        pairings: Index | None = None,
        relevance: Offset | None = None,
        length: Count = 100,
    ) -> None:
        delays = [interval, 0, interval if relevance is None else relevance]
        onsets = [1 + delay - min(delays) for delay in delays]  # a trial starts in silence
        super().__init__(length, max(onsets))
        self.onsets = state(onsets)
        self.heights = state([1.0, 1.0, 1.0])
        self.pairings = state(2**62 if pairings is None else pairings)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        yield from scope.misses("pairings", int(self.pairings))

    def on_episode(self, episode: Tensor) -> None:
        self.heights[:, 0] = episode < self.pairings

    def observe(self) -> Observation:
        """Returns x₀, x₁ and the relevance signal, (learners, 3)."""
        return Observation(self.heights * (self.t[:, None] == self.onsets))

    def reset(self) -> Observation:
        self.t.zero_()
        return self.observe()

    def step(self, action: Tensor) -> Outcome:
        x = self.observe().state
        self.t += 1
        return self._outcome(self.observe(), torch.zeros_like(x[:, 0]), before=x)


class ReflexLoop(_Trials):
    """Closed loop: a disturbance is seen coming (x₁), then felt (x₀), and the action v pushes back.

    x₀(t) = F(x₁)(t − T) − v(t − D), where F is two low-pass filters in a row. x₀ is the relevance signal too.
    Each step pays −x₀², which scores the agent; the correlation rules do not read it.

    Args:
        warning: T, the steps from seeing to feeling.
        delay: D, the steps that an action takes to work.
        onset: the step at which x₁ becomes 1.
        duration: the steps for which it stays so.
        rate: that of F's filters.
        length: the steps in a trial.
    """

    episodes = 60

    def __init__(
        self,
        warning: Index = 10,
        delay: Annotated[Count, Field(le=10**6)] = 10,
        onset: Count = 10,
        duration: Count = 10,
        rate: Fraction = 0.2,
        length: Count = 400,
    ) -> None:
        super().__init__(length, onset + warning)
        self.onsets = state([onset + warning, onset])
        self.duration = state(duration)
        self.delay = state(delay)
        self.body = Cascade(rate)
        self.body.build(1)
        self.under_way = state(torch.zeros(32 * math.ceil(delay / 32)))  # nearby delays share a program
        self.x = state([0.0, 0.0, 0.0])
        self.energy = state(0.0)

    def reset(self) -> Observation:
        self.body.clear()
        for tensor in (self.t, self.under_way, self.x, self.energy):
            tensor.zero_()
        return Observation(self.x.clone())

    def step(self, action: Tensor) -> Outcome:
        before = self.x.clone()
        self.under_way.scatter_(1, (self.t % self.delay)[:, None], action)
        self.t += 1
        since = self.t[:, None] - self.onsets
        pulses = ((since >= 0) & (since < self.duration[:, None])).to(self.x.dtype)
        felt = self.body(pulses[:, :1])[:, 0] - pick(self.under_way, self.t % self.delay)
        self.x.copy_(torch.stack([felt, pulses[:, 1], felt], 1))
        self.energy += felt**2
        return self._outcome(Observation(self.x.clone()), -(felt**2), before)

    def end_episode(self) -> dict[str, Tensor]:
        return {"energy": self.energy}
