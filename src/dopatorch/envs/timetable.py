"""The chance in a conditioning design: the order of trials, the delays of rewards, and the intervals."""

from typing import Any

import torch
from torch import Tensor

from dopatorch.core import Part, Stream, state
from dopatorch.core.tensors import one_hot, pick, pick_row
from dopatorch.envs.design import Phase

NEVER = 2**40
LONGEST_WAIT = 17  # mean intervals, since no uniform is below e⁻¹⁷


def column(values: Any) -> Tensor:
    """Returns a state with a row per trial type, padded so that similar designs share a program."""
    table = torch.as_tensor(values)
    return state(torch.cat([table, table.new_zeros(-len(table) % 4, *table.shape[1:])]))


class RunningOrder(Part):
    """Says which type of trial comes next."""

    def __init__(self, phases: tuple[Phase, ...]) -> None:
        super().__init__()
        rows = []
        block = 0  # the trials of one block are mixed
        for phase in phases:
            for k, trial in enumerate(phase.trials):
                if k == 0 or phase.order == "blocked":
                    block += 1
                rows.append((trial.count, block, phase.order == "shuffled", phase.repeat))
        self.counts, self.blocks, self.shuffled, self.repeats = (column(list(x)) for x in zip(*rows))
        self.done = state(torch.zeros_like(self.counts[0]))
        self.random = Stream()

    def forward(self) -> Tensor:
        """Returns each learner's next type of trial, (learners,), and counts it as done."""
        all_done = (self.done == self.counts).all(1, keepdim=True)
        self.done.masked_fill_(all_done & self.repeats, 0)
        waiting = torch.where(self.done < self.counts, self.blocks, NEVER)
        now = waiting == waiting.amin(1, keepdim=True)
        drawn = self.random.choice(((self.counts - self.done) * now).double())
        furthest_behind = torch.where(now, (self.done + 1).double() / self.counts, torch.inf).argmin(1)
        kind = torch.where(pick(self.shuffled, drawn), drawn, furthest_behind)
        self.done += one_hot(kind, self.done.shape[1])
        return kind


class Delays(Part):
    """Draws the steps by which a reward comes before the latest time that it can have.

    Args:
        chances: for each type of trial, the probability of each number of steps.
    """

    def __init__(self, chances: list[dict[int, float]]) -> None:
        super().__init__()
        most = max(map(len, chances))
        self.steps = column([[*each] + [0] * (most - len(each)) for each in chances])
        self.chances = column([[*each.values()] + [0.0] * (most - len(each)) for each in chances])
        self.random = Stream()

    def forward(self, kind: Tensor) -> Tensor:
        """Returns the steps for each learner's type of trial, (learners,)."""
        return pick(pick_row(self.steps, kind), self.random.choice(pick_row(self.chances, kind)))


class Intervals(Part):
    """The time between trials, which has the background rewards and through which the stimuli go on ageing.

    Args:
        means: for each type of trial, the mean steps from its end to the start of the next.
        backgrounds: for each type, the probability of a reward in each of those steps.
        stimuli: the number of cues, and one for the reward.
    """

    def __init__(self, means: list[float], backgrounds: list[float], stimuli: int) -> None:
        super().__init__()
        self.means = column(means)
        self.backgrounds = column(backgrounds)
        self.ages = state([-1] * stimuli)
        self.end = state(0)
        self.background = state(0.0)
        self.size = state(0.0)
        self.random = Stream()

    def begin(self, kind: Tensor, end: Tensor, size: Tensor) -> Tensor:
        """Returns the steps of a trial whose last event is at `end`, with those of its interval."""
        self.end.copy_(end)
        self.size.copy_(size)
        self.background.copy_(pick(self.backgrounds, kind))
        hazard = 1 / pick(self.means, kind).double()
        wait = self.random.uniform().double().log() / torch.log1p(-hazard)
        return end + 1 + wait.long()

    def forward(self, t: Tensor, onsets: Tensor) -> Tensor:
        """Go on to step `t` of a trial with these onsets. Returns the background reward, (learners,)."""
        free = (t > self.end) & (self.random.uniform() < self.background)
        begins = onsets == t[:, None]
        begins[:, -1] |= free
        self.ages.copy_(torch.where(begins, 0, self.ages + (self.ages >= 0)))
        return self.size * free
