"""What a planner knows of a finite world. A pair of state s and action a has the number s·actions + a."""

import torch
from torch import Tensor

from dopatorch.core import Part, weights
from dopatorch.core.tensors import one_hot, pick, pick_row, put_row

LOW = 2**31 - 1  # the mask of a word's low bits


class SampleModel(Part):
    """The latest outcome of each pair. Until it is tried, a pair stays where it is and pays 0.

    `reward`, `next_state`, `terminated` and `known` are (learners, pairs).
    """

    def __init__(self, states: int, actions: int) -> None:
        super().__init__()
        pairs = states * actions
        self.reward = weights(torch.zeros(pairs), finite=False)
        self.next_state = weights(torch.arange(pairs) // actions)
        self.terminated = weights(torch.zeros(pairs, dtype=torch.bool))
        self.known = weights(torch.zeros(pairs, dtype=torch.bool))

    def outcome(self, pair: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the reward, the next state and the termination of each learner's pair."""
        return pick(self.reward, pair), pick(self.next_state, pair), pick(self.terminated, pair)

    def record(self, pair: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> None:
        """Store what came of each learner's pair. All are (learners,)."""
        put_row(self.known, pair, torch.ones_like(terminated))
        put_row(self.reward, pair, reward)
        put_row(self.next_state, pair, next_state)
        put_row(self.terminated, pair, terminated)


class ListedModel(Part):
    """The latest outcome of each known pair, in a list that is quick to draw from.

    The first `count` entries of `reward` and `moves` are in use. A move holds the pair, the next state and
    whether that is terminal in one word, so that one read fetches all three.
    """

    def __init__(self, states: int, actions: int) -> None:
        super().__init__()
        pairs = states * actions
        self.actions = actions
        self.reward = weights(torch.zeros(pairs + 1), finite=False)
        self.pair_bits = pairs.bit_length()
        self.state_bits = states.bit_length()
        word = torch.int32 if self.pair_bits + self.state_bits < 32 else torch.int64
        self.moves = weights(torch.zeros(pairs + 1, dtype=word))
        self.entry_of = weights(torch.full((pairs,), -1, dtype=torch.int32))
        self.count = weights(0)

    def record(self, pair: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> None:
        """Store what came of each learner's pair. All are (learners,)."""
        entry = self._enter(pair)
        put_row(self.reward, entry, reward)
        put_row(self.moves, entry, self._move(pair, next_state, terminated))

    def admit(self, pair: Tensor, where: Tensor) -> None:
        """List an unknown pair as staying where it is and paying 0, for the learners of `where`."""
        stay = self._move(pair, pair // self.actions, torch.zeros_like(where))
        put_row(self.moves, self.count, stay)  # unread unless it is entered
        self._enter(pair, where)

    def recall(self, word: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns what `record` took for one of each learner's known pairs, which a random word picks."""
        entry = ((word.long() & LOW) * self.count).bitwise_right_shift(31)
        move = pick(self.moves, entry)
        pair = move & (2**self.pair_bits - 1)
        next_state = move.bitwise_right_shift(self.pair_bits) & (2**self.state_bits - 1)
        return pair.long(), pick(self.reward, entry), next_state.long(), move < 0

    def _enter(self, pair: Tensor, where: Tensor | bool = True) -> Tensor:
        """Returns the pair's entry. A new pair takes the next one."""
        entry = pick(self.entry_of, pair)
        is_new = (entry < 0) & where
        entry = torch.where(is_new, self.count.int(), entry)
        put_row(self.entry_of, pair, entry)
        self.count += is_new
        return entry.long()

    def _move(self, pair: Tensor, next_state: Tensor, terminated: Tensor) -> Tensor:
        sign = torch.iinfo(self.moves.dtype).min
        return (pair + next_state * 2**self.pair_bits + terminated * sign).to(self.moves.dtype)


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
