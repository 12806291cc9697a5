"""Replay in the order of its usefulness (Mattar & Daw 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor

from dopatorch.agents.base import Signals
from dopatorch.agents.planning import Replayer
from dopatorch.core import Count, Episode, Fraction, NonNegative, Stream, Task, hyper, repeat, state, weights
from dopatorch.core.random import drawn_from
from dopatorch.core.tensors import one_hot, per_learner, pick, pick_row, put_row
from dopatorch.errors import BadValue
from dopatorch.learning import MeanModel, SampleModel
from dopatorch.nn import Features, Policy, Schedule
from dopatorch.rules.choice import greedy, masked
from dopatorch.rules.replay import gain, need
from dopatorch.rules.td import td_target

START, END = 0, 1


class GainNeed(Replayer):
    """Q-learning that, once it has been rewarded, replays after an episode's first step and after its last.

    Each backup is of the remembered step with the largest gain × need. Each episode's row counts the backups
    that go on from the previous one (`forward_before`, `forward_after`), and that lead to it (`reverse_…`).

    Args:
        features: a table.
        policy: ε-greedy by default.
        alpha: the learning rate α.
        gamma: the discount γ, which must be below 1.
        planning: the backups in a bout.
        beta: of the softmax by which a gain is judged.
        map_rate: at which the transitions between states are learnt, from which the need follows.
        sequences: the latest backup may be extended by a greedy step, and all its steps backed up again.
        schedule: anneals α.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        alpha: NonNegative = 1.0,
        gamma: Fraction = 0.9,
        planning: Count = 20,
        beta: NonNegative = 5.0,
        map_rate: Fraction = 0.9,
        sequences: bool = True,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, alpha, gamma, planning, schedule)
        if gamma == 1:
            raise BadValue("gamma", "=1 makes the need of a state infinite; use less")
        self.beta = hyper(beta)
        self.map_rate = hyper(map_rate)
        self.sequences = sequences
        self.random = Stream()

    def build(self, task: Task) -> None:
        super().build(task)
        self.model = SampleModel(self.states, self.actions)
        self.map = MeanModel(self.states, 1)  # P̂, from state to state
        self.rewarded = weights(False)
        self.start = state(-1)  # of this episode, once it has had a step
        self.latest = state(0)  # pair
        self.replayed = state(torch.full((2, self.planning), -1))

    def digest(self, pair: Tensor, reward: Tensor, next_state: Tensor, terminated: Tensor) -> None:
        self.model.record(pair, reward, next_state, terminated)
        self.back_up(pair, self.target(reward, next_state, terminated))
        is_first = self.start < 0
        self.start.copy_(torch.where(is_first, pair // self.actions, self.start))
        self.latest.copy_(pair)
        never = torch.zeros_like(terminated)  # on the map, a goal leads back to the start
        self.map.record(pair // self.actions, reward, next_state, never, self.map_rate)
        self.map.record(next_state, reward, self.start, never, self.map_rate, where=terminated)
        self.replay(START, self.start, is_first)
        self.rewarded |= reward != 0

    def end_episode(self, episode: Episode) -> Signals:
        self.replay(END, self.latest // self.actions, torch.ones_like(self.rewarded))
        self.start.fill_(-1)
        return self._links(START, "before") | self._links(END, "after")

    def replay(self, bout: int, place: Tensor, due: Tensor) -> None:
        """Make a bout of backups in a state, for the learners that are due and have been rewarded."""
        draws = self.random.uniform(self.planning, 2)
        replayed = self.replayed[:, bout]

        def make_bout(_: Tensor) -> None:
            able = due & self.rewarded & self._candidates().any(1)
            needs = need(self.map.transitions, self.gamma, place)
            order = torch.zeros_like(replayed)
            length = torch.zeros_like(place)  # of the sequence with which `order` ends

            def back_up_next(k: Tensor) -> None:
                self._choose(order, k, length, needs, pick_row(draws, k))
                self._walk_back(order, k, able * length, self.back_up)

            repeat(able * self.planning, back_up_next, self.planning)
            replayed.copy_(torch.where(able[:, None], order, torch.where(due[:, None], -1, replayed)))

        repeat(due.long(), make_bout, 1)

    def bouts(self) -> tuple[Tensor, Tensor]:
        """Returns the states and the actions of the latest two, (learners, 2, backups), or −1 for none."""
        return self.replayed // self.actions, torch.where(self.replayed < 0, -1, self.replayed % self.actions)

    def worths(self, needs: Tensor) -> Tensor:
        """Returns gain × need of each pair, (learners, pairs), or −∞ if it is untried or leads nowhere."""
        model = self.model
        next_values = masked(self.q, self.legal).amax(2).gather(1, model.next_state)
        targets = td_target(model.reward, self.gamma[:, None], next_values, model.terminated)
        each = torch.eye(self.actions, dtype=torch.bool, device=targets.device)
        legal = None if self.legal is None else self.legal[:, :, None]
        gains = self._gain(self.q[:, :, None], each, targets.view_as(self.q)[..., None], legal)
        return masked((gains * needs[..., None]).flatten(1), self._candidates())

    def _gain(self, values: Tensor, chosen: Tensor, target: Tensor, legal: Tensor | None) -> Tensor:
        alpha = per_learner(self.schedule(self.alpha), values)
        return gain(values, torch.where(chosen, values + alpha * (target - values), values), self.beta, legal)

    def _candidates(self) -> Tensor:
        origins = torch.arange(self.states * self.actions, device=self.q.device) // self.actions
        return self.model.known & ((self.model.next_state != origins) | self.model.terminated)

    def _choose(self, order: Tensor, k: Tensor, length: Tensor, needs: Tensor, draws: Tensor) -> None:
        """Enter the k-th backup in `order`, and the length of the sequence that it ends in `length`."""
        worths = self.worths(needs)
        pair = drawn_from(greedy(worths, None), draws[:, 0])
        extends = torch.zeros_like(self.rewarded)
        if self.sequences:
            onward, possible = self._onward(order, k, length, draws[:, 1])
            put_row(order, k, onward)
            gains = self._summed_gains(order, k, possible * (length + 1))
            extends = possible & (gains * pick(needs, onward // self.actions) > pick(worths, pair))
            pair = torch.where(extends, onward, pair)
        put_row(order, k, pair)
        length.copy_(torch.where(extends, length + 1, 1))

    def _onward(self, order: Tensor, k: Tensor, length: Tensor, draw: Tensor) -> tuple[Tensor, Tensor]:
        """The greedy step from where the latest sequence ends, and whether it may join that sequence."""
        last = pick(order, (k - 1).clamp(min=0))
        place = pick(self.model.next_state, last)
        pair = place * self.actions + drawn_from(greedy(pick_row(self.q, place), self.legal_in(place)), draw)
        ago = k[:, None] - torch.arange(self.planning, device=k.device)
        members = (ago > 0) & (ago <= length[:, None])
        loops = (members & (order // self.actions == pick(self.model.next_state, pair)[:, None])).any(1)
        goes_on = (length > 0) & ~pick(self.model.terminated, last)
        return pair, goes_on & pick(self._candidates(), pair) & ~loops

    def _summed_gains(self, order: Tensor, k: Tensor, length: Tensor) -> Tensor:
        total = torch.zeros_like(self.gamma)

        def add(pair: Tensor, target: Tensor, real: Tensor) -> None:
            place = pair // self.actions
            chosen = one_hot(pair % self.actions, self.actions)
            own = self._gain(pick_row(self.q, place), chosen, target[:, None], self.legal_in(place))
            total.add_(real * own)

        self._walk_back(order, k, length, add)
        return total

    def _walk_back(self, order: Tensor, k: Tensor, length: Tensor, visit: Callable[..., None]) -> None:
        """Call `visit(pair, target, real)` on the sequence that ends at `order[k]`, with n-step targets."""
        later = self.best(pick(self.model.next_state, pick(order, k)))

        def step_back(ago: Tensor) -> None:
            pair = pick(order, (k - ago).clamp(min=0))
            reward = pick(self.model.reward, pair)
            later.copy_(td_target(reward, self.gamma, later, pick(self.model.terminated, pair)))
            visit(pair, later, ago < length)

        repeat(length, step_back, self.planning)

    def _links(self, bout: int, name: str) -> Signals:
        """How many of a bout's backups go on from the one before, and how many lead to it."""
        order = self.replayed[:, bout]
        origins = order // self.actions
        ends = self.model.next_state.gather(1, order.clamp(min=0))
        forward = origins[:, 1:] == ends[:, :-1]
        reverse = ends[:, 1:] == origins[:, :-1]
        links = {f"forward_{name}": forward & ~reverse, f"reverse_{name}": reverse & ~forward}
        return {key: torch.where(order[:, 0] < 0, torch.nan, x.sum(1)) for key, x in links.items()}
