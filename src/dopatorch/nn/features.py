"""Feature maps φ(s): how an agent represents a state."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dopatorch.checks import Idle, Scope
from dopatorch.core import Box, Count, Discrete, Gradient, Part, Positive, Space, Transition, shared
from dopatorch.errors import SettingError

MOST_FEATURES = 50_000_000


def require_room(size: int) -> int:
    """Returns a number of features, unless it has exploded with the dimensions."""
    if size > MOST_FEATURES:
        raise SettingError(
            f"these features need about 10^{math.log10(size):.0f} numbers on this task, and the limit is "
            f"{MOST_FEATURES:,}; use fewer along each dimension"
        )
    return size


class Sparse(NamedTuple):
    """The features that may be active. Each index stands for one feature, or for a block of adjacent ones."""

    indices: Tensor
    """(learners, width)"""
    values: Tensor
    """(learners, width × block)"""


Encoding = Tensor | Sparse
"""φ(s), the code of a state. A plain tensor is (learners, size)."""


def blocks(code: Encoding) -> Gradient:
    """Returns any code as rows of equal width. A dense one is a single row."""
    if isinstance(code, Sparse):
        return Gradient(code.indices, code.values.unflatten(1, (code.indices.shape[1], -1)))
    return Gradient.dense(code)


def dense(code: Encoding, size: int) -> Tensor:
    """Returns any code as (learners, size)."""
    if isinstance(code, Sparse) and code.values.shape[1] == 1:  # a vector is slow to read after a scatter
        places = torch.arange(size, dtype=torch.int32, device=code.values.device)
        return torch.where(places == code.indices.int(), code.values, 0)
    if isinstance(code, Sparse):
        return blocks(code).add_to(code.values.new_zeros(len(code.values), size))
    return code


class Features(Part):
    """The base of feature maps. A new one defines `build` and `forward`."""

    size: int
    """The number of features."""
    width: int | None = None
    """The number of indices in a `Sparse` code."""
    block: int = 1
    """The number of features that each of those indices stands for."""
    graded: bool = False
    """Whether features take other values than 0 and 1."""
    signed: bool = False
    """Whether they can be negative."""
    remembers: bool = False
    """Whether a code depends on earlier steps, as an `Encoder`'s does."""
    torso: Any = None
    """The `Network` that functions of these features apply to the code first, and train."""

    @classmethod
    def adopt(cls, plain: Any) -> "Features":
        from dopatorch.nn import NetworkFeatures, Recurrent  # which are built on this module

        return Recurrent(plain) if isinstance(plain, nn.RNNBase | nn.RNNCellBase) else NetworkFeatures(plain)

    def expect(self, actions: Space) -> None:
        """Note what actions `observe` will see. It is called before `build`."""

    def hand_over(self, agent: Part) -> None:
        """Let the agent's functions, which are about to be built, train whatever can be trained here."""

    def build(self, space: Space) -> None:
        """Fit the features to the observations, and set `size`."""
        raise NotImplementedError

    def forward(self, state: Tensor) -> Encoding:
        """Returns the code of each learner's state."""
        raise NotImplementedError

    def begin_episode(self) -> None:
        """Forget the last episode. It is called before the first state of a new one is encoded."""

    def observe(self, transition: Transition) -> None:
        """Note an action and its reward. It is called before the state that they led to is encoded."""

    def expected(self, state: Tensor) -> Encoding:
        """Returns the code without its noise."""
        return self(state)

    def blank(self) -> Encoding:
        """Returns a code for one learner in which nothing is active."""
        if self.width is None:
            return torch.zeros(1, self.size)
        return Sparse(torch.zeros(1, self.width, dtype=torch.int64), torch.zeros(1, self.width * self.block))

    def dense(self, code: Encoding) -> Tensor:
        """Returns a code as (learners, size)."""
        return dense(code, self.size)

    def require_binary(self, what: str) -> None:
        """Refuse the setting `what` unless each feature is 0 or 1."""
        if self.graded:
            raise SettingError(
                f"{what} needs features that are 0 or 1, and those of {type(self).__name__} are not"
            )

    def require_unsigned(self, what: str) -> None:
        """Refuse the setting `what` if a feature can be negative."""
        if self.signed:
            raise SettingError(
                f"{what} needs features that are never negative, and {type(self).__name__}'s can be"
            )


class Encoder(Features):
    """The base of features with a memory, such as a belief state or a recurrent network.

    An agent calls `forward` once for each observation, in order, so it may change the encoder's state.
    `begin_episode` resets that state, and `observe` sees the action and the reward.
    """

    remembers = True

    def expected(self, state: Tensor) -> Encoding:
        raise SettingError(f"{type(self).__name__} has a memory, so a state by itself has no code")


class Spatial(Features):
    """Features of a point in a box. A finite task has them too, if its states have coordinates."""

    box: Box

    def build(self, space: Space) -> None:
        coordinates = space.coordinates if isinstance(space, Discrete) else None
        if coordinates is not None:
            space = Box(tuple(coordinates.amin(0).tolist()), tuple(coordinates.amax(0).tolist()))
        if not isinstance(space, Box):
            raise SettingError(
                f"{type(self).__name__} needs states that lie in space, and this task's do not"
            )
        if not all(map(math.isfinite, space.low + space.high)):
            raise SettingError(f"{type(self).__name__} needs bounded observations, and this task's are not")
        self.box = space
        self.coordinates = None if coordinates is None else shared(coordinates)
        self.low = shared(space.low)
        self.extent = shared([b - a for a, b in zip(space.low, space.high)])

    def point(self, state: Tensor) -> Tensor:
        """Returns where each state lies, (learners, dimensions)."""
        return state if self.coordinates is None else self.coordinates[state]

    def unit(self, state: Tensor) -> Tensor:
        """Returns the point, with the box scaled to [0, 1] along each dimension."""
        return (self.point(state) - self.low) / torch.where(self.extent > 0, self.extent, 1)


class OneHot(Spatial):
    """One feature per state, which makes a linear value function a table.

    Args:
        side: cut the space into squares of this length.
        bins: without `side`, a continuous space is cut into this many pieces along each dimension.
    """

    width = 1

    def __init__(self, side: Positive | None = None, bins: Count = 10) -> None:
        super().__init__()
        self.side = side
        self.bins = bins

    def build(self, space: Space) -> None:
        self.binned = isinstance(space, Box) or self.side is not None
        if isinstance(space, Discrete) and not self.binned:
            self.size = space.size
            return
        super().build(space)
        extents = [b - a for a, b in zip(self.box.low, self.box.high)]
        counts = [max(1, math.ceil(round(x / self.side, 9))) if self.side else self.bins for x in extents]
        self.size = require_room(math.prod(counts))
        self.cell = shared([self.side or (extent or 1.0) / self.bins for extent in extents])
        self.last = shared([count - 1 for count in counts])
        self.strides = shared([math.prod(counts[k + 1 :]) for k in range(len(counts))])

    def idle_settings(self, scope: Scope) -> Idle:
        if not self.binned:
            yield "bins", "a task with continuous states; side groups those of a finite one"
        if self.side is not None:
            yield "bins", "side=null"

    def forward(self, state: Tensor) -> Sparse:
        if self.binned:
            square = ((self.point(state) - self.low) / self.cell).long().clamp(min=0).minimum(self.last)
            state = (square * self.strides).sum(1)
        return Sparse(state[:, None], torch.ones_like(state[:, None], dtype=torch.get_default_dtype()))
