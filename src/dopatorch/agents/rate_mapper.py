"""An agent that learns nothing but how its own cells fire."""

import torch
from torch import Tensor

from dopatorch.agents.base import Agent, Signals
from dopatorch.core import Discrete, Observation, Part, Positive, Stream, Task, Transition, state, weights
from dopatorch.core.tensors import pick, pick_row, put_row
from dopatorch.errors import SettingError
from dopatorch.nn import Features, GridCells, OneHot
from dopatorch.nn.spatial_cells import Angles, Heading, around


class BinnedMeans(Part):
    """Each cell's mean rate over the steps that fell into each bin."""

    def __init__(self, bins: int, cells: int) -> None:
        super().__init__()
        self.visits = weights(torch.zeros(bins, dtype=torch.int64))
        self.means = weights(torch.zeros(()).expand(bins, cells), finite=False)

    def add(self, place: Tensor, rates: Tensor, counts: Tensor | bool = True) -> None:
        """Take rates (learners, cells) into each learner's bin, for the learners whose step `counts`."""
        visits = pick(self.visits, place) + counts
        mean = pick_row(self.means, place)
        put_row(self.visits, place, visits)
        put_row(self.means, place, mean + (rates - mean) * (counts / visits.clamp(min=1))[:, None])

    def table(self) -> Tensor:
        """Returns (learners, cells, bins), which is NaN in the bins that have had no step."""
        return torch.where(self.visits[..., None] > 0, self.means, torch.nan).mT


class RateMapper(Agent):
    """Takes any legal action at random, and keeps each feature's mean by place and by heading.

    Args:
        features: the cells, by default grid cells.
        side: of the squares of its maps.
        headings: how many bins the direction of the latest move is sorted into.
    """

    def __init__(self, features: Features | None = None, side: Positive = 2.0, headings: Angles = 36) -> None:
        super().__init__()
        self.features = features or GridCells()
        self.squares = OneHot(side)
        self.heading = Heading()
        self.compass = state(around(headings), finite=False)
        self.random = Stream()

    def build(self, task: Task) -> None:
        self.squares.build(task.observations)
        if not isinstance(task.actions, Discrete) or self.squares.box.dimensions != 2:
            raise SettingError("RateMapper needs a task in a plane, with discrete actions")
        self.features.expect(task.actions)
        self.features.build(task.observations)
        self.by_place = BinnedMeans(self.squares.size, self.features.size)
        self.by_heading = BinnedMeans(self.compass.shape[2], self.features.size)
        self.legal = state(torch.ones(task.actions.size))

    def _arrive(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """Returns the rates and the heading."""
        if observation.legal is not None:
            self.legal.copy_(observation.legal)
        rates = self.features.dense(self.features(observation.state))
        return rates, self.heading(self.squares.point(observation.state))

    def begin_episode(self, observation: Observation) -> None:
        self.features.begin_episode()
        self.heading.forget()
        self._arrive(observation)

    def probabilities(self) -> Tensor:
        return self.legal / self.legal.sum(1, keepdim=True)

    def act(self) -> Tensor:
        return self.random.choice(self.legal)

    def learn(self, transition: Transition) -> Signals:
        self.features.observe(transition)
        rates, heading = self._arrive(transition.observation)
        square = self.squares(transition.observation.state).indices[:, 0]
        nearest = (heading[..., None] * self.compass).sum(1).argmax(1)
        self.by_place.add(square, rates)
        self.by_heading.add(nearest, rates, counts=(heading != 0).any(1))
        return {"rate": rates.mean(1)}

    def rate_maps(self) -> Tensor:
        """Returns (learners, cells, y, x), which is NaN in the squares that were never visited."""
        return self.by_place.table().unflatten(2, (self.squares.last + 1).tolist()).mT

    def heading_curves(self) -> Tensor:
        """Returns (learners, cells, headings), at equal angles from east on. It is NaN likewise."""
        return self.by_heading.table()
