"""Function approximators: state values, action values and a policy's preferences."""

from typing import Any, Literal

import torch
from torch import Tensor

from dopatorch.core import Gradient, Part, Real, hyper, state, weights
from dopatorch.core.gradient import where_active
from dopatorch.core.part import redefines
from dopatorch.core.tensors import one_hot, pick, share
from dopatorch.errors import SettingError
from dopatorch.nn.adam import Adam, AdamW
from dopatorch.nn.features import Encoding, Features, blocks
from dopatorch.nn.optimiser import SGD, Optimiser, RMSprop, Update

OptimiserSetting = Literal["sgd", "adam", "adamw", "rmsprop"] | Optimiser
OPTIMISERS = {"sgd": SGD, "adam": Adam, "adamw": AdamW, "rmsprop": RMSprop}


def optimiser_of(setting: OptimiserSetting) -> Optimiser:
    """Returns a new optimiser, by its name or like the one given."""
    return OPTIMISERS[setting]() if isinstance(setting, str) else setting.replace()


class Approximator(Part):
    """A function from features to (learners, outputs). All that it learns is in `weight`.

    With one output it is a state-value function V(s); with one per action, Q(s, a) or preferences p(s, a).

    Args:
        optimiser: `sgd`, `adam` or an `Optimiser`. It takes the agent's learning rate.
    """

    weight: Tensor
    outputs: int

    def __init__(self, optimiser: OptimiserSetting = "sgd") -> None:
        super().__init__()
        self.optimiser = optimiser_of(optimiser)

    @classmethod
    def adopt(cls, plain: Any) -> "Approximator":
        from dopatorch.nn.network import Network  # which is built on this module

        return Network(plain)

    def build(self, features: Features, outputs: int) -> None:
        """Create one learner's `weight`, for features that have been built."""
        raise NotImplementedError

    def forward(self, code: Encoding) -> Tensor:
        """Returns all outputs, (learners, outputs)."""
        raise NotImplementedError

    def gradient(self, code: Encoding, direction: Tensor) -> Gradient:
        """Returns ∂(direction · outputs)/∂weight, for a direction (learners, outputs)."""
        raise NotImplementedError

    def slope(self, code: Encoding, direction: Tensor, change: Tensor) -> Tensor:
        """Returns the product of `gradient` with a change of all the weights, (learners,)."""
        return self.gradient(code, direction).dot(change)

    def at(self, code: Encoding, output: Tensor | None = None) -> Tensor:
        """Returns Q(s, a) for each learner's action, or V(s) without one; (learners,)."""
        return pick(self(code), self._chosen(output))

    def eligibility(self, code: Encoding, output: Tensor | None = None) -> Gradient:
        """Returns the gradient of `at`: the direction in which a TD error moves the weights."""
        return self.gradient(code, one_hot(self._chosen(output), self.outputs).to(self.weight.dtype))

    def add(self, change: Gradient) -> None:
        """Add a change to the weights just as it is."""
        change.add_to(self.weight)

    def learn(self, change: Gradient, rate: Tensor | None = None) -> None:
        """Take a step that a rule has worked out for itself, as α·δ·∇.

        `rate` is the α in it, (learners,), which any optimiser but SGD must know.
        """
        if type(self.optimiser) is not SGD:
            if rate is None:
                raise SettingError("this agent does not pass its rate to learn(), so it needs optimiser=sgd")
            per_rate = share(torch.ones_like(rate), rate)
            change = self.optimiser(Update(self.weight, change, change, per_rate, rate))
        self.add(change)
        self.optimiser.constrain(self.weight, None)

    def _chosen(self, output: Tensor | None) -> Tensor:
        return self.weight.new_zeros(len(self.weight), dtype=torch.int64) if output is None else output


class Linear(Approximator):
    """Q(s, a) = Σ_i θ_ia·φ_i(s). Over one-hot features this is the Q-table.

    Args:
        initial: every weight's first value.
        normalise: divide by Σ_i φ_i(s), so that Q is a mean of the active weights, or 0 if none is active.
        optimiser: `sgd`, `adam` or an `Optimiser`. It takes the agent's learning rate.
    """

    def __init__(
        self, initial: Real = 0.0, normalise: bool = False, optimiser: OptimiserSetting = "sgd"
    ) -> None:
        super().__init__(optimiser)
        self.initial = hyper(initial)
        self.normalise = normalise

    def build(self, features: Features, outputs: int) -> None:
        if self.normalise:
            features.require_unsigned("normalise=true")
        self.outputs = outputs
        sparse = features.width is not None
        block = features.block if sparse else features.size  # weights that are read together lie together
        self.weight = weights(self.initial.expand(features.size // block, outputs, block), finite=not sparse)
        # The sum of all changes overflows with the weights, and spares each episode a look at them all.
        self.checksum = state(0.0) if sparse else None
        self.optimiser.build(self.weight)

    @property
    def table(self) -> Tensor:
        """θ as (learners, features, outputs)."""
        return self.weight.transpose(2, 3).flatten(1, 2)

    def _normalised(self, x: Tensor, code: Encoding) -> Tensor:
        phi = blocks(code).values
        return share(x, where_active(phi, phi).sum((1, 2))[:, None]) if self.normalise else x

    def forward(self, code: Encoding) -> Tensor:
        return self._outputs(code, self.weight)

    def slope(self, code: Encoding, direction: Tensor, change: Tensor) -> Tensor:
        if redefines(self, Linear, "gradient"):
            return super().slope(code, direction, change)
        return (direction * self._outputs(code, change)).sum(1)  # the long sums need not wait for direction

    def _outputs(self, code: Encoding, weight: Tensor) -> Tensor:
        rows, phi = blocks(code)
        theta = weight.gather(1, rows[..., None, None].expand(-1, -1, *weight.shape[2:]))
        phi = phi[:, :, None]
        return self._normalised((where_active(phi, theta) * phi).sum((1, 3)), code)

    def gradient(self, code: Encoding, direction: Tensor) -> Gradient:
        rows, phi = blocks(code)
        products = self._normalised(direction, code)[:, None, :, None] * phi[:, :, None]
        return Gradient(rows, products.flatten(2))

    def active(self, code: Encoding, output: Tensor | None = None) -> Gradient:
        """Returns the weights of one output, each with its feature's activity φ_i."""
        rows, phi = blocks(code)
        return Gradient(rows * self.outputs + self._chosen(output)[:, None], phi)

    def at(self, code: Encoding, output: Tensor | None = None) -> Tensor:
        if redefines(self, Linear, "forward"):
            return super().at(code, output)
        return self._normalised(self.active(code, output).dot(self.weight)[:, None], code)[:, 0]

    def eligibility(self, code: Encoding, output: Tensor | None = None) -> Gradient:
        if redefines(self, Linear, "gradient"):
            return super().eligibility(code, output)
        rows, phi = self.active(code, output)
        return Gradient(rows, where_active(phi, self._normalised(phi.flatten(1), code).view_as(phi)))

    def add(self, change: Gradient) -> None:
        super().add(change)
        if self.checksum is not None:
            self.checksum += change.values.sum((1, 2))
