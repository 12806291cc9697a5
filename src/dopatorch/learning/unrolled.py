"""Backpropagation through time, as loops that stay loops when fused."""

import math

import torch
from torch import Tensor

from dopatorch.core import Part, repeat
from dopatorch.core.tensors import pick, pick_row, pick_rows, put_row
from dopatorch.learning.buffers import Rollout
from dopatorch.nn.recurrent import Activations, Moment, Recurrent

STRETCH = 32  # steps, over which only the state's gradient goes back one step at a time


class Unrolled(Part):
    """The steps that recurrent features have taken since they last learnt. Gradients go back no further.

    Make it in an agent's `build`, after any `join`.

    Args:
        features: they have been built.
        capacity: the most steps between two updates.
    """

    def __init__(self, features: Recurrent, capacity: int) -> None:
        super().__init__()
        features.taught = True
        self.features = features
        self.moments = Rollout[Moment](Moment(*map(torch.clone, features.latest)), capacity)

    def append(self) -> None:
        """Note the step that made the latest code. Call it for each code that an action is chosen by."""
        self.moments.append(self.features.latest)

    def clear(self, where: Tensor | None = None) -> None:
        """Forget the steps: of all learners, or of those for which `where`, (learners,), is true."""
        self.moments.clear(where)

    def _counts(self, where: Tensor | None) -> Tensor:
        return self.moments.count if where is None else torch.where(where, self.moments.count, 0)

    def recompute(self, codes: Tensor, where: Tensor | None = None) -> None:
        """Take the steps again by the present weights, and put their codes in (learners, capacity, size)."""
        count = self._counts(where)
        rows = self.moments.items.row
        last = self.moments.capacity - 1

        def go_on(t: Tensor) -> None:
            code, after = self.features.network.at_moment(self.moments.at(t))
            put_row(codes, t, torch.where((t < count)[:, None], code, pick_row(codes, t)))
            following = (t + 1).clamp(max=last)
            row = pick_row(rows, following)
            before = row[:, self.features.state_columns]
            before.copy_(torch.where((t + 1 < count)[:, None], after, before))
            put_row(rows, following, row)

        repeat(count, go_on, self.moments.capacity)

    def spread(self, of_codes: Tensor, steps: Tensor | None) -> Tensor:
        """Returns (learners, capacity, size) for the gradients of the steps of these numbers, or of all."""
        if steps is None:
            return of_codes
        whole = of_codes.new_zeros(len(steps), self.moments.capacity, self.features.size)
        return whole.scatter_add_(1, steps[..., None].expand_as(of_codes), of_codes)

    def backpropagate(self, of_codes: Tensor, total: Tensor, where: Tensor | None = None) -> None:
        """Add the gradient that reaches the features' weights to `total`, (learners, weights).

        Args:
            of_codes: the gradient with respect to each step's code, (learners, capacity, size).
            total: as wide as `features.network.weight`.
            where: true for the learners whose steps count, (learners,).
        """
        count = self._counts(where)
        cell = self.features.network
        most_stretches = math.ceil(self.moments.capacity / STRETCH)
        length = math.ceil(self.moments.capacity / most_stretches)
        of_state = total.new_zeros(len(total), cell.state_size)

        def through_stretch(number: Tensor) -> None:
            left = count - number * length
            times = (left[:, None] - 1 - torch.arange(length, device=left.device)).clamp(min=0)
            activations = Activations(cell, Moment(*(pick_rows(x, times) for x in self.moments.items)))
            directions = total.new_zeros(len(total), length, cell.outputs)

            def go_back(k: Tensor) -> None:
                direction = torch.cat([pick_row(of_codes, pick(times, k)), of_state], 1)
                direction = torch.where((k < left)[:, None], direction, 0)
                put_row(directions, k, direction)
                of_state.copy_(activations.of_row(k, direction)[:, self.features.state_columns])

            repeat(left.clamp(0, length), go_back, length)
            for start, piece in activations.of_weights(directions).items():
                total.narrow(1, start, piece.shape[1]).add_(piece)

        repeat((count + length - 1) // length, through_stretch, most_stretches)
