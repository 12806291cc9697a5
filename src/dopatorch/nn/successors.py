"""Successor features: what an agent expects to see, where a value function has what it expects to earn."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from dopatorch.core import Gradient, weights
from dopatorch.core.tensors import pick_rows
from dopatorch.nn.features import Encoding, Features, Sparse, blocks, dense
from dopatorch.nn.values import Approximator

LINE = 16  # numbers in a line of the processor's cache


class Successors(Approximator):
    """ψ(s, a) = W_a·φ(s), the discounted sum of the features to come. On a table, it is a row of M.

    A long ψ is padded with zeros, from the features' `size` to `room`, since whole lines are quicker to move.
    """

    def build(self, features: Features, outputs: int) -> None:
        """Make one W for each of `outputs` actions, or a single one for the states of a fixed policy."""
        self.outputs = outputs
        self.size = features.size
        self.room = features.size if features.size < 4 * LINE else math.ceil(features.size / LINE) * LINE
        block = features.size if features.width is None else features.block
        shape = features.size // block, outputs, block, self.room
        self.weight = weights(torch.zeros(()).expand(shape), finite=False)

    def forward(self, code: Encoding) -> Tensor:
        """Returns ψ for all actions, (learners, actions, room)."""
        rows, phi = blocks(code)
        return (pick_rows(self.weight, rows) * phi[:, :, None, :, None]).sum((1, 3))

    def at(self, code: Encoding, output: Tensor | None = None) -> Tensor:
        """Returns ψ(s, a) for each learner's action, or ψ(s) without one; (learners, room)."""
        rows, phi = self._active(code, output)
        return (pick_rows(self.weight.flatten(1, 2), rows) * phi[..., None]).sum((1, 2))

    def gradient(self, code: Encoding, direction: Tensor, output: Tensor | None = None) -> Gradient:
        """Returns direction·φ(s)ᵀ, which moves `at` along a direction (learners, room)."""
        rows, phi = self._active(code, output)
        return Gradient(rows, (phi[..., None] * direction[:, None, None]).flatten(2))

    def seen(self, code: Encoding) -> Tensor:
        """Returns φ in the shape of ψ, (learners, room)."""
        return dense(code, self.room) if isinstance(code, Sparse) else pad(code, (0, self.room - self.size))

    def worth(self, psi: Tensor, reward: Approximator) -> Tensor:
        """Returns w·ψ, (learners, n), for ψ (learners, n, room) and a linear function with the weights w."""
        return (psi[..., : self.size] * reward.weight.flatten(1)[:, None]).sum(2)

    def _active(self, code: Encoding, output: Tensor | None) -> Gradient:
        rows, phi = blocks(code)
        return Gradient(rows * self.outputs + self._chosen(output)[:, None], phi)
