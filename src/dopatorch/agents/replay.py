"""Q-learning from replayed experience, with a target network (after Mnih et al. 2015)."""

from typing import NamedTuple

import torch
from torch import Tensor

from dopatorch.agents.action_value import QLearning
from dopatorch.agents.base import Signals, Situation
from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Fraction, Index, NonNegative, Part, Stream, Task, Transition, state, weights
from dopatorch.errors import BadValue
from dopatorch.nn import Features, Policy, Schedule
from dopatorch.nn.network import MLP, Network, Source
from dopatorch.rules.choice import masked
from dopatorch.rules.td import td_target


class Experience(NamedTuple):
    """Transitions, each tensor (learners, …) for one and (learners, batch, …) for several."""

    features: Tensor
    action: Tensor
    reward: Tensor
    next_features: Tensor
    next_legal: Tensor
    terminated: Tensor


class Memory(Part):
    """The latest transitions. They count as learnt, so that a probe leaves none behind."""

    def __init__(self, capacity: int, example: Experience) -> None:
        super().__init__()
        self.capacity, self.count, self.random = capacity, weights(0), Stream()
        for name, x in example._asdict().items():
            setattr(self, name, weights(x.new_zeros(capacity, x.numel()), finite=False))

    def forward(self, newest: Experience, batch: int) -> Experience:
        """Stores a transition. Returns it, and after it `batch` − 1 drawn at random from those stored."""
        place = self.count[:, None] % self.capacity
        self.count += 1
        drawn = (
            self.random.uniform(batch - 1).double() * self.count.clamp(max=self.capacity)[:, None]
        ).long()
        places, recalled = torch.cat([place, drawn], 1)[..., None], []
        for name, x in newest._asdict().items():
            table, row = getattr(self, name), x.reshape(len(x), 1, -1)
            table.scatter_(1, place[..., None].expand_as(row), row.to(table.dtype))
            rows = table.gather(1, places.expand(-1, -1, row.shape[2]))
            recalled.append(rows if x.dim() > 1 else rows[..., 0])
        return Experience(*recalled)


class DQN(QLearning):
    """Every step, a network descends the mean of ½δ² over the newest transition and some replayed ones.

    Args:
        value: a `Network`, by default an MLP. That and a plain module get Adam.
        capacity: how many transitions are remembered.
        warmup: how many are gathered before learning starts.
        refresh: the steps between copies of the network, which give the targets.
        double: the network chooses the next action, and its copy values it (van Hasselt et al. 2016).
    """

    value: Network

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
    ) -> None:
        value = MLP(optimiser="adam") if value is None else value
        network = value if isinstance(value, Network) else Network(value, "adam")
        super().__init__(features, policy, network, alpha, gamma, schedule=schedule)
        if capacity > 2**23:  # a stream's draws are no finer
            raise BadValue("capacity", f"={capacity} is not valid: the limit is {2**23}")
        self.capacity, self.batch, self.double_q = capacity, batch, double
        self.warmup, self.refresh = state(warmup), state(refresh)

    def build(self, task: Task) -> None:
        super().build(task)
        phi, flags = torch.zeros(self.features.size), torch.zeros(self.value.outputs, dtype=torch.bool)
        self.memory = Memory(self.capacity, Experience(phi, torch.tensor(0), phi[0], phi, flags, flags[0]))
        self.target = weights(self.value.weight[0])

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if self.batch == 1:
            yield "capacity", "batch above 1"
        if self.refresh == 1:
            yield "double", "refresh above 1"
        if scope.single_step:
            yield "refresh double", "a task whose episodes have more than one step"

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        due = self.memory.count % self.refresh == 0
        self.target.copy_(torch.where(due[:, None], self.value.weight, self.target))
        action, phi, next_phi = transition.action, *map(self.features.dense, (here.code, there.code))
        legal = phi.new_ones(len(phi), self.value.outputs).bool() if there.legal is None else there.legal
        past = self.memory(
            Experience(phi, action, transition.reward, next_phi, legal, transition.terminated), self.batch
        )
        next_values = self.value.batch(past.next_features, self.target)
        judged = self.value.batch(past.next_features) if self.double_q else next_values
        next_value = next_values.gather(2, masked(judged, past.next_legal).argmax(2, keepdim=True))[..., 0]
        values = self.value.batch(past.features)
        value = values.gather(2, past.action[..., None])[..., 0]
        delta = td_target(past.reward, self.gamma[:, None], next_value, past.terminated) - value
        direction = torch.zeros_like(values).scatter_(
            2, past.action[..., None], delta[..., None] / self.batch
        )
        alpha = self.schedule(self.alpha) * (self.memory.count > self.warmup)
        self.value.learn(self.value.batch_gradient(past.features, direction).times(alpha), alpha)
        return {"value": value[:, 0], "delta": delta[:, 0]}
