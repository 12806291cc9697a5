"""The two-step task, which tells model-based from model-free choice (after Daw et al. 2011)."""

import torch
from torch import Tensor

from dopatorch.core import Discrete, Fraction, NonNegative, Observation, Stream, hyper, state
from dopatorch.core.tensors import pick
from dopatorch.envs.base import Env, Outcome
from dopatorch.errors import BadValue
from dopatorch.spaces.stages import COMMON, TwoStages


class TwoStep(Env):
    """A first choice c leads to one of two states, usually state c. A second choice there may pay 1.

    An episode is one trial. Its row has the first `choice`, and whether the transition was `common`.

    Args:
        common: the probability of the usual transition.
        low: the least probability of a reward. The four start uniformly between the limits.
        high: the greatest.
        drift: the standard deviation of the step that each takes after a trial. The limits reflect it.
    """

    observations = TwoStages()
    actions = Discrete(2)
    max_steps = 2
    episodes = 200

    def __init__(
        self,
        common: Fraction = COMMON,
        low: Fraction = 0.25,
        high: Fraction = 0.75,
        drift: NonNegative = 0.025,
    ) -> None:
        super().__init__()
        if low >= high:
            raise BadValue("low", f"={low:g} is not valid: it should be below high={high:g}")
        self.common = hyper(common)
        self.low = hyper(low)
        self.high = hyper(high)
        self.drift = hyper(drift)
        self.odds = state(torch.zeros(4))
        self.state = state(0)
        self.choice = state(0)
        self.was_common = state(False)
        self.random = Stream()

    def initialise(self) -> None:
        self.odds.copy_(self.low[:, None] + (self.high - self.low)[:, None] * self.random.uniform(4))

    def reset(self) -> Observation:
        self.state.zero_()
        return Observation(self.state.clone())

    def pay(self, option: Tensor) -> Tensor:
        """Returns the reward for the option 2s + b of the second stage, (learners,)."""
        return (self.random.uniform() < pick(self.odds, option)).to(self.odds.dtype)

    def step(self, action: Tensor) -> Outcome:
        signals = {"state": self.state.clone()}
        is_first = self.state == 0
        self.choice.copy_(torch.where(is_first, action, self.choice))
        self.was_common.copy_(torch.where(is_first, self.random.uniform() < self.common, self.was_common))
        second_state = torch.where(self.was_common, self.choice, 1 - self.choice)
        option = 2 * second_state + action
        reward = torch.where(is_first, 0, self.pay(option))
        self.state.copy_(torch.where(is_first, 1 + second_state, 3 + option))
        return Outcome(Observation(self.state.clone()), reward, ~is_first, signals=signals)

    def end_episode(self) -> dict[str, Tensor]:
        moved = self.odds + self.drift[:, None] * self.random.normal(4)
        width = (self.high - self.low)[:, None]
        below_high = ((moved - self.low[:, None]) % (2 * width) - width).abs()  # any number of reflections
        self.odds.copy_(self.high[:, None] - below_high)
        return {"choice": self.choice, "common": self.was_common}
