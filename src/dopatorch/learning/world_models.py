"""What a planner knows of a finite world. A pair of state s and action a has the number s·actions + a."""

import torch
from torch import Tensor

from dopatorch.core import Part, Stream, weights
from dopatorch.core.tensors import one_hot, pick, pick_row, put_row


class SampleModel(Part):
    """The latest outcome of each pair. Until it is tried, a pair stays where it is and pays 0.

    `reward`, `next_state`, `terminated` and `known` are (learners, pairs). The first `count` entries of
    `listed` are the pairs that are known.
    """

    def __init__(self, states: int, actions: int) -> None:
        super().__init__()
        pairs = states * actions
        self.reward = weights(torch.zeros(pairs), finite=False)
        self.next_state = weights(torch.arange(pairs) // actions)
        self.terminated = weights(torch.zeros(pairs, dtype=torch.bool))
        self.known = weights(torch.zeros(pairs, dtype=torch.bool))
        self.listed = weights(torch.zeros(pairs + 1, dtype=torch.int64))
        self.count = weights(0)

    def admit(self, pair: Tensor, where: Tensor) -> None:
        """Count a pair as known, for the learners of `where`. Both are (learners,)."""
        was_known = pick(self.known, pair)
        put_row(self.listed, self.count, pair)
        put_row(self.known, pair, was_known | where)
        self.count += where & ~was_known

    def record(self, pair: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> None:
        """Store what came of each learner's pair. All are (learners,)."""
        self.admit(pair, torch.ones_like(terminated))
        put_row(self.reward, pair, reward)
        put_row(self.next_state, pair, next_state)
        put_row(self.terminated, pair, terminated)

    def sample(self, random: Stream) -> Tensor:
        """Returns one of each learner's known pairs, all equally likely; (learners,)."""
        fraction = random.bits(1)[:, 0].long() & (2**31 - 1)
        return pick(self.listed, (fraction * self.count).bitwise_right_shift(31))


class MeanModel(Part):
    """The mean outcome of each pair. Until it is tried, a pair stays where it is and pays 0.

    `transitions` is P̂, (learners, pairs, states), and `reward` is R̂, (learners, pairs). A row of P̂ falls
    short of 1 by the chance that the episode ends.
    """

    def __init__(self, states: int, actions: int) -> None:
        super().__init__()
        pairs = torch.arange(states * actions)
        self.transitions = weights(torch.zeros(()).expand(len(pairs), states), finite=False)
        self.transitions[0, pairs, pairs // actions] = 1
        self.reward = weights(torch.zeros(len(pairs)), finite=False)
        self.tries = weights(torch.zeros_like(pairs))

    def record(
        self,
        pair: Tensor,
        reward: Tensor,
        next_state: Tensor,
        terminated: Tensor,
        rate: Tensor,
        where: Tensor | bool = True,
    ) -> None:
        """Move a pair's estimates toward its n-th outcome, by 1/n or by `rate` if that is more.

        All are (learners,). Only the learners of `where` learn.
        """
        tries = pick(self.tries, pair) + where
        rate = rate.maximum(1 / tries.clamp(min=1).to(rate.dtype)) * where
        arrival = one_hot(next_state, self.transitions.shape[2]) & ~terminated[:, None]
        odds = pick_row(self.transitions, pair)
        put_row(self.transitions, pair, odds + rate[:, None] * (arrival.to(odds.dtype) - odds))
        mean = pick(self.reward, pair)
        put_row(self.reward, pair, mean + rate * (reward - mean))
        put_row(self.tries, pair, tries)
