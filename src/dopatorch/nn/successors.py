"""Successor features: what an agent expects to see, where a value function has what it expects to earn."""

import torch
from torch import Tensor

from dopatorch.core import Gradient, weights
from dopatorch.core.tensors import pick_rows
from dopatorch.nn.features import Encoding, Features, blocks
from dopatorch.nn.values import Approximator


class Successors(Approximator):
    """ψ(s, a) = W_a·φ(s), the discounted sum of the features to come. On a table, it is a row of M."""

    def build(self, features: Features, outputs: int) -> None:
        """Make one W for each of `outputs` actions, or a single one for the states of a fixed policy."""
        self.outputs = outputs
        block = features.size if features.width is None else features.block
        shape = features.size // block, outputs, block, features.size
        self.weight = weights(torch.zeros(()).expand(shape), finite=features.width is None)

    def forward(self, code: Encoding) -> Tensor:
        """Returns ψ for all actions, (learners, actions, features)."""
        rows, phi = blocks(code)
        return (pick_rows(self.weight, rows) * phi[:, :, None, :, None]).sum((1, 3))

    def at(self, code: Encoding, output: Tensor | None = None) -> Tensor:
        """Returns ψ(s, a) for each learner's action, or ψ(s) without one; (learners, features)."""
        rows, phi = self._active(code, output)
        return (pick_rows(self.weight.flatten(1, 2), rows) * phi[..., None]).sum((1, 2))

    def gradient(self, code: Encoding, direction: Tensor, output: Tensor | None = None) -> Gradient:
        """Returns direction·φ(s)ᵀ, which moves `at` along a direction (learners, features)."""
        rows, phi = self._active(code, output)
        return Gradient(rows, (phi[..., None] * direction[:, None, None]).flatten(2))

    def _active(self, code: Encoding, output: Tensor | None) -> Gradient:
        rows, phi = blocks(code)
        return Gradient(rows * self.outputs + self._chosen(output)[:, None], phi)
