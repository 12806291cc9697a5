"""Ways to write a learning rule."""

import numpy as np
import scipy.stats
import torch
from idioms_base import LATE, Rule, eager, fused, refused
from torch import nn

from dopatorch.core import Latch, shared, state, weights


class Straight(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, gradient):
        return gradient


class Weighted(Rule):
    def make(self, k):
        self.w = weights(0.0)

    def loss(self, w, transition):
        return (self.h * (transition.reward - w) ** 2).sum()


@fused
class DeltaRule(Weighted):
    def update(self, transition):
        self.w += 0.1 * self.h * (transition.reward - self.w)
        return self.w


@fused
class FuncGrad(Weighted):
    def update(self, transition):
        self.w -= 0.1 * torch.func.grad(lambda w: self.loss(w, transition))(self.w)
        return self.w


@fused
class Autograd(Weighted):
    @torch.enable_grad()
    def update(self, transition):
        w = self.w.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(self.loss(w, transition), w)
        self.w -= 0.1 * gradient
        return self.w


@fused
class CustomBackward(Weighted):
    @torch.enable_grad()
    def update(self, transition):
        w = self.w.clone().requires_grad_()
        self.loss(Straight.apply(w), transition).backward()
        self.w -= 0.1 * w.grad
        return self.w


@fused
class Vmap(Rule):
    def update(self, transition):
        return torch.vmap(lambda reward, gain: reward * gain)(transition.reward, self.h)


@eager
class ForwardMode(Rule):
    def update(self, transition):
        return torch.func.jvp(torch.sin, (transition.reward,), (self.h,))[1]


@eager
class GradientAccumulates(Rule):
    def make(self, k):
        self.w = nn.Parameter(torch.ones(1))

    @torch.enable_grad()
    def update(self, transition):
        (self.w * self.h * transition.reward).sum().backward()
        return self.w.grad


@eager
class Momentum(Rule):
    def make(self, k):
        self.w = weights(0.0)
        self.optimiser = torch.optim.SGD([self.w], lr=0.1 * k, momentum=0.5)

    def update(self, transition):
        self.w.grad = self.w - transition.reward
        self.optimiser.step()
        return self.w


@eager
class PlainSgd(Rule):
    def make(self, k):
        self.w = weights(0.0)
        self.optimiser = torch.optim.SGD([self.w], lr=0.1 * k)

    def update(self, transition):
        self.w.grad = self.w - transition.reward
        self.optimiser.step()
        self.optimiser.zero_grad()
        return self.w


@eager
class AdamWithScheduler(Rule):
    def make(self, k):
        self.w = nn.Parameter(torch.zeros(1))
        self.optimiser = torch.optim.Adam([self.w], lr=0.1 * k)
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimiser, LATE)

    @torch.enable_grad()
    def update(self, transition):
        self.optimiser.zero_grad()
        ((self.w - transition.reward) ** 2).sum().backward()
        self.optimiser.step()
        self.scheduler.step()
        return self.w.detach()


@eager
class DictOfValues(Rule):
    def make(self, k):
        self.values = {}

    def update(self, transition):
        key = int(transition.observation.state)
        old = self.values.get(key, 0.0)
        self.values[key] = old + 0.1 * self.k * (float(transition.reward) - old)
        return self.values[key]


@eager
class NumpyTable(Rule):
    def make(self, k):
        self.values = np.zeros(11)

    def update(self, transition):
        self.values[transition.observation.state] += self.k * transition.reward.item()
        return self.values.sum()


@eager
class EpisodeMemory(Rule):
    def make(self, k):
        self.rewards = []

    def update(self, transition):
        self.rewards.append(transition.reward)
        return sum(self.rewards) * self.h

    def end_episode(self, episode):
        self.rewards.clear()
        return super().end_episode(episode)


@eager
class PreviousTransition(Rule):
    def make(self, k):
        self.previous = None

    def update(self, transition):
        before = self.previous or transition
        self.previous = transition
        return before.reward * self.h


@fused
class PreviousInLatch(Rule):
    def make(self, k):
        self.previous = Latch(torch.zeros(1))

    def update(self, transition):
        before = self.previous.get() * self.h
        self.previous.set(transition.reward)
        return before


@eager
class NumpyReplay(Rule):
    def make(self, k):
        self.memory = np.zeros(4)
        self.place = 0

    def update(self, transition):
        self.memory[self.place % 4] = transition.reward.item()
        self.place += 1
        return np.median(self.memory) * self.k


@fused
class ScatterAndGather(Rule):
    def make(self, k):
        self.values = weights(torch.zeros(11))

    def update(self, transition):
        at = transition.observation.state[:, None]
        self.values.scatter_add_(1, at, self.h[:, None])
        return self.values.gather(1, at)[:, 0]


@fused
class RepeatedIndices(Rule):
    def make(self, k):
        self.values = weights(torch.zeros(3))

    def update(self, transition):
        self.values[:, [0, 0, 2]] += self.h[:, None]
        return self.values.sum(1)


@fused
class OuterProduct(Rule):
    def make(self, k):
        self.w = weights(torch.eye(2))

    def update(self, transition):
        x = torch.stack([transition.reward, self.h], 1).softmax(1)
        self.w += torch.einsum("li,lj->lij", x, x)
        return (self.w @ x[..., None]).sum((1, 2))


@fused
class LinearSolve(Rule):
    def make(self, k):
        self.w = weights(torch.eye(2))

    def update(self, transition):
        self.w[:, 0, 1] += self.h
        return torch.linalg.inv(self.w).sum((1, 2))


@fused
class Distribution(Rule):
    def update(self, transition):
        return torch.distributions.Normal(self.h, 1.0, validate_args=False).log_prob(transition.reward)


@fused
class CheckedDistribution(Rule):
    def update(self, transition):
        return torch.distributions.Normal(self.h, 1.0).log_prob(transition.reward)


@eager
class Scipy(Rule):
    def update(self, transition):
        return torch.as_tensor(scipy.special.expit(transition.reward.numpy() * self.k))


@eager
class Assertion(Rule):
    def update(self, transition):
        assert (transition.reward > 0).all()
        return transition.reward * self.h


@fused
class ClampedArgument(Rule):
    def update(self, transition):
        transition.reward.clamp(max=2).mul_(self.h)
        return torch.nn.functional.smooth_l1_loss(transition.reward, self.h, reduction="none")


@fused
class BuildAddsToState(Rule):
    def __init__(self, k: float = 1.0):
        super().__init__(k)
        self.x = state(k)

    def make(self, k):
        self.x += 1

    def update(self, transition):
        return self.x


@fused
class BuildAppendsToArgument(Rule):
    def __init__(self, k: float = 1.0, layers=None):
        super().__init__(k)
        self.layers = [] if layers is None else layers

    def make(self, k):
        self.layers.append(k)

    def update(self, transition):
        return sum(self.layers) * transition.reward


class Stack(Rule):
    def __init__(self, k: float = 1.0, sizes=None):
        super().__init__(k)
        sizes.append(k)
        self.depth = len(sizes)

    def update(self, transition):
        return self.depth * self.h


@refused
class ConstructorChangesArgument(Stack):
    arguments = {"sizes": [4]}


@eager
class StepChangesArgument(Rule):
    arguments = {"seen": []}

    def __init__(self, k: float = 1.0, seen=None):
        super().__init__(k)
        self.seen = seen

    def update(self, transition):
        self.seen.append(1)
        return len(self.seen) * self.h


@refused
class ConstructorScalesArray(Rule):
    arguments = {"table": np.ones(2)}

    def __init__(self, k: float = 1.0, table=None):
        super().__init__(k)
        table *= 1 + k
        self.table = shared(torch.tensor(table, dtype=torch.float32))

    def update(self, transition):
        return self.table[transition.action]
