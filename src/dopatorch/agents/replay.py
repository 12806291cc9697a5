"""Q-learning from replayed experience, with a target network (after Mnih et al. 2015)."""

from typing import NamedTuple

import torch
from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.checks import Idle, Scope
from dopatorch.core import (
    Count,
    Fraction,
    Index,
    NonNegative,
    Positive,
    Task,
    Transition,
    hyper,
    state,
    weights,
)
from dopatorch.core.tensors import pick
from dopatorch.errors import BadValue
from dopatorch.learning import Clipping, Descent, ReplayBuffer, trainable
from dopatorch.learning.one_learner import OneLearner
from dopatorch.nn import Encoding, EpsilonGreedy, Features, OneHot, Policy, Schedule
from dopatorch.nn.modules import Source
from dopatorch.nn.network import MLP, Network
from dopatorch.rules.choice import best_value, masked
from dopatorch.rules.td import td_target


class Experience(NamedTuple):
    """Transitions of one learner, as `loss` gets them. The first axis counts them, from the newest."""

    features: Tensor
    action: Tensor
    reward: Tensor
    next_features: Tensor
    next_legal: Tensor
    terminated: Tensor


class DQN(PolicyAgent):
    """Every step, a network descends the mean of ½δ² over the newest transition and some replayed ones.

    For another loss, subclass this and write `loss`. There, `self.value(x, self.target)` asks the copy.

    Args:
        features: one-hot by default.
        policy: ε-greedy by default.
        value: a `Network`, by default an MLP. That and a plain module get Adam.
        alpha: the learning rate α.
        gamma: the discount γ.
        schedule: anneals α.
        capacity: how many transitions are remembered.
        batch: how many each step learns from.
        warmup: how many are gathered before learning starts.
        refresh: the steps between copies of the network, which give the targets.
        double: the network chooses the next action, and its copy values it (van Hasselt et al. 2016).
        clip_norm: the greatest length of the gradient.
        clip_value: the greatest size of its entries.
    """

    trains_features = True
    rate_names = ("alpha",)
    has_action_values = True

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Source | None = None,
        alpha: NonNegative = 0.001,
        gamma: Fraction = 0.99,
        schedule: Schedule | None = None,
        capacity: Count = 10_000,
        batch: Count = 32,
        warmup: Index = 0,
        refresh: Count = 100,
        double: bool = True,
        clip_norm: Positive | None = None,
        clip_value: Positive | None = None,
    ) -> None:
        super().__init__(features or OneHot(), policy or EpsilonGreedy())
        if capacity > 2**23:  # a stream's draws are no finer
            raise BadValue("capacity", f"={capacity} is not valid: the limit is {2**23}")
        value = MLP(optimiser="adam") if value is None else value
        self.value = value if isinstance(value, Network) else Network(value, "adam")
        self.alpha = hyper(alpha)
        self.gamma = hyper(gamma)
        self.schedule = schedule or Schedule()
        self.capacity = capacity
        self.batch = batch
        self.warmup = state(warmup)
        self.refresh = state(refresh)
        self.double_q = double
        self.clipping = Clipping(clip_norm, clip_value)

    def build(self, task: Task) -> None:
        super().build(task)
        self.require_preference_per_action(task)
        self.value.build(self.features, self.policy.inputs)
        self.descent = Descent(trainable(self), self.alpha, self.schedule, clipping=self.clipping)
        self.target = weights(self.value.weight[0])
        phi = torch.zeros(self.features.size)
        legal = torch.zeros(self.value.outputs, dtype=torch.bool)
        blank = Experience(phi, torch.tensor(0), torch.tensor(0.0), phi, legal, torch.tensor(False))
        self.memory = ReplayBuffer(blank, self.capacity)

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if self.batch == 1:
            yield "capacity", "batch above 1"
        if self.refresh == 1:
            yield "double", "refresh above 1"
        if scope.single_step:
            yield "refresh double", "a task whose episodes have more than one step"

    def preferences(self, code: Encoding) -> Tensor:
        return self.value(code)

    def state_value(self, situation: Situation) -> Tensor:
        return best_value(self.value(situation.code), situation.legal)

    def errors(self, batch: Experience) -> tuple[Tensor, Tensor]:
        """Returns Q(s, a) and δ for each transition of one learner."""
        value = pick(self.value(batch.features), batch.action)
        with torch.no_grad():
            next_values = self.value(batch.next_features, self.target)
            chooser = self.value(batch.next_features) if self.double_q else next_values
            next_value = pick(next_values, masked(chooser, batch.next_legal).argmax(1))
        return value, td_target(batch.reward, self.gamma, next_value, batch.terminated) - value

    def loss(self, batch: Experience) -> Tensor:
        """Returns the mean of ½δ². This is written for one learner."""
        _, delta = self.errors(batch)
        return delta.square().mean() / 2

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        signals, batch = self._remember(here, transition, there)
        self.descent(self, batch, where=self.memory.count > self.warmup)
        return signals

    def _remember(
        self, here: Situation, transition: Transition, there: Situation
    ) -> tuple[Signals, Experience]:
        """Adds the step to the memory. Returns its signals, and a batch to learn from."""
        due = self.memory.count % self.refresh == 0
        self.target.copy_(torch.where(due[:, None], self.value.weight, self.target))
        batch = self.memory(self._experience(here, transition, there), self.batch)
        value, delta = OneLearner(self).call("errors", Experience(*(x[:, :1] for x in batch)))
        return {"value": value[:, 0], "delta": delta[:, 0]}, batch

    def _experience(self, here: Situation, transition: Transition, there: Situation) -> Experience:
        phi = self.features.dense(here.code)
        next_phi = self.features.dense(there.code)
        legal = phi.new_ones(len(phi), self.value.outputs).bool() if there.legal is None else there.legal
        return Experience(phi, transition.action, transition.reward, next_phi, legal, transition.terminated)
