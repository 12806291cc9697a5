"""A value RNN: TD learning that shapes its own representation of time (after Hennig et al. 2023)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.func import vmap

from dopatorch.agents.base import Signals, Situation
from dopatorch.agents.prediction import Odds, Predictor
from dopatorch.core import (
    Count,
    Episode,
    Fraction,
    Gradient,
    NonNegative,
    Positive,
    Task,
    Transition,
    repeat,
    state,
)
from dopatorch.errors import SettingError
from dopatorch.learning import Clipping, Learnt, Rollout, Unrolled
from dopatorch.nn import GRU, Approximator, Features, Linear, Network, Policy, Recurrent, Schedule, join
from dopatorch.nn.network import Fixed, whole_gradient
from dopatorch.nn.network_features import make_networks


class Lesson(NamedTuple):
    """A state's code, and r + γ·V(s′)."""

    code: Tensor
    target: Tensor


class RecurrentTD(Predictor):
    """Descends ½·Σδ² over an episode, with the targets held fixed, by backpropagation through time.

    Each episode's row has that sum as `loss`.

    Args:
        features: `Recurrent` ones, by default a GRU.
        policy: Gibbs by default, which acts in proportion to the odds.
        value: V. Its optimiser also trains the features. By default it is linear, with Adam.
        alpha: the learning rate α.
        gamma: the discount γ.
        window: learn after each so many steps instead. Gradients then go back no further.
        odds: of the actions, in all states or with a row for each. By default they are equal.
        schedule: anneals α.
        clip_norm: the greatest length of the gradient, which can explode on its way back through time.
        clip_value: the greatest size of its entries.
    """

    features: Recurrent
    value: Network
    trains_features = False

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        alpha: NonNegative = 0.003,
        gamma: Fraction = 0.95,
        window: Count | None = None,
        odds: Odds | None = None,
        schedule: Schedule | None = None,
        clip_norm: Positive | None = None,
        clip_value: Positive | None = None,
    ) -> None:
        value = value or Linear(optimiser="adam")
        super().__init__(features or GRU(), policy, value, alpha, gamma, odds, schedule, visit_power=0)
        if not isinstance(self.features, Recurrent):
            raise SettingError("RecurrentTD needs recurrent features, such as features=gru; or use agent=td")
        self.window = window
        self.clipping = Clipping(clip_norm, clip_value)
        self.total = state(0.0)
        make_networks(self)

    def build(self, task: Task) -> None:
        super().build(task)
        capacity = self.window or task.max_steps
        if self.features.trainable:
            join(self.features.network, self.value)
        self.unrolled = Unrolled(self.features, capacity) if self.features.trainable else None
        self.lessons = Rollout[Lesson](Lesson(torch.zeros(1, self.features.size), torch.zeros(1)), capacity)
        self.learnt_value = Learnt(self.value, self.alpha, self.schedule)

    def learn(self, transition: Transition) -> Signals:
        if self.unrolled:
            self.unrolled.append()
        signals = super().learn(transition)
        if self.window:
            due = self.lessons.count == self.window
            repeat(due.long(), lambda _: self._descend(due), 1)
        return signals

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        signals = self._signals(here, transition, there)
        self.lessons.append(Lesson(self.features.dense(here.code), signals["value"] + signals["delta"]))
        self.total += signals["delta"] ** 2 / 2
        return signals

    def end_episode(self, episode: Episode) -> Signals:
        if not self.window:
            self._descend(None)
        loss = self.total.clone()
        self.total.zero_()
        return {"loss": loss}

    def _descend(self, where: Tensor | None) -> None:
        def of_value(weight: Tensor, fixed: Fixed, lessons: Lesson, count: Tensor) -> tuple:
            values, back = self.value.linearise(weight, fixed, lessons.code, of_inputs=True)
            real = torch.arange(len(values), device=count.device) < count
            pieces, of_codes = back(torch.where(real[:, None], lessons.target[:, None] - values, 0))
            return whole_gradient(pieces, weight), of_codes

        lessons = self.lessons
        total, of_codes = vmap(of_value)(
            self.value.weight, self.value.fixed_tensors(), lessons.items, lessons.count
        )
        if self.unrolled:
            self.unrolled.backpropagate(of_codes, total, where)
            self.unrolled.clear(where)
        (total,) = self.clipping([total])
        self.learnt_value.reinforce(Gradient.dense(total), where=where)
        lessons.clear(where)
        self.features.dense(self.here.get().code).copy_(self.features.present())
