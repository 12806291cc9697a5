"""Idioms whose meaning hides behind operators, builtins, library calls and the details of objects."""

import collections
import contextlib
import functools
import math
import operator

import numpy as np
import pandas as pd
import torch
from idioms_base import LATE, Toy, eager, fused, mixed, refused, unsweepable
from torch import nn

from dopatorch.core import Observation, repeat, state, weights


class Creeping:
    """Counts every use of itself."""

    def __init__(self):
        self.n = 0

    def tick(self, *_):
        self.n += 1
        return self.n

    __index__ = __len__ = __getitem__ = __neg__ = __enter__ = __hash__ = __radd__ = tick

    def __exit__(self, *_):
        pass

    def __bool__(self):
        return self.tick() > LATE


class Creeps(Toy):
    def make(self, k):
        self.thing = Creeping()


class Filling(dict):
    def __missing__(self, key):
        self[len(self)] = None
        return len(self)


class Doubling(torch.Tensor):
    def __mul__(self, other):
        return 2 * torch.Tensor.__mul__(self, other).as_subclass(torch.Tensor)


class Tagged(float):
    pass


class Listed(Toy):
    def make(self, k):
        self.items = [k * n for n in range(99)]


class Arrayed(Toy):
    def make(self, k):
        self.array = np.array([3.0, 1.0, k + 4])


@eager
class Truthiness(Creeps):
    def pay(self):
        return self.h if self.thing else 0


@eager
class Length(Creeps):
    def pay(self):
        return self.h * len(self.thing)


@eager
class Subscript(Creeps):
    def pay(self):
        return self.h * self.thing[0]


@eager
class Negation(Creeps):
    def pay(self):
        return self.h * -self.thing


@eager
class Summed(Creeps):
    def pay(self):
        return self.h * sum([self.thing])


@eager
class Entered(Creeps):
    def pay(self):
        with self.thing as n:
            return self.h * n


@eager
class MissingKey(Toy):
    def make(self, k):
        self.table = Filling()

    def pay(self):
        return self.h * self.table["x"]


@eager
class DeletedItem(Listed):
    def pay(self):
        del self.items[0]
        return self.items[0]


@eager
class SliceAssignment(Listed):
    def pay(self):
        self.items[:1] = []
        return self.items[0]


@eager
class PopByName(Listed):
    def pay(self):
        return getattr(self.items, "".join(["p", "op"]))()


@eager
class PopByAttrgetter(Listed):
    def pay(self):
        return operator.attrgetter("items.pop")(self)()


@eager
class PopAsKey(Listed):
    def pay(self):
        sorted([0], key=self.items.pop)
        return self.items[0]


@eager
class PopInSentinelIterator(Listed):
    def pay(self):
        return next(iter(self.items.pop, None))


@eager
class PopByMatch(Listed):
    def pay(self):
        match self.items:
            case list(pop=pop):
                return pop()


@eager
class ExtendedByReduce(Listed):
    def pay(self):
        functools.reduce(operator.iadd, [[1]], self.items)
        return len(self.items) * self.h


@eager
class ExtendedThroughShallowCopy(Toy):
    def make(self, k):
        self.nested = {"items": [k]}

    def pay(self):
        fresh = dict(self.nested)
        fresh["items"] += [1]
        return len(self.nested["items"]) * self.h


@eager
class GrowingSet(Toy):
    def make(self, k):
        self.seen = set()

    def pay(self):
        seen = self.seen
        seen |= {len(seen)}
        return len(seen) * self.h


@eager
class SetDefault(Toy):
    def make(self, k):
        self.table = {}

    def pay(self):
        return self.table.setdefault("first", self.age * self.h)


@eager
class WritesSettings(Toy):
    def pay(self):
        self.settings["k"] += 1
        return self.settings["k"]


@eager
class NumpyPositionalOut(Arrayed):
    def pay(self):
        np.multiply(self.array, 1.1, self.array)
        return float(self.array[2])


@eager
class NumpyMethodOut(Arrayed):
    def pay(self):
        self.array.cumsum(out=self.array)
        return float(self.array[2])


@eager
class NumpyAt(Arrayed):
    def pay(self):
        np.add.at(self.array, 2, 1)
        return float(self.array[2])


@eager
class NumpySortsOnce(Arrayed):
    def pay(self):
        first = float(self.array[0])
        self.array.sort()
        return first * self.h


@eager
class TensorOverArray(Arrayed):
    def pay(self):
        return torch.from_numpy(self.array).add_(1)[2].float() * self.h


@eager
class TensorAsArray(Arrayed):
    def pay(self):
        torch.as_tensor(self.array).add_(1)
        return float(self.array[2])


@eager
class BufferRegisteredInStep(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        self.register_buffer("x", self.x + self.h)
        return self.x


@eager
class TensorSet(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        self.x.set_(self.x + self.h)
        return self.x


@eager
class GradAsMemory(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        self.x.grad = self.h.clone() if self.x.grad is None else self.x.grad + 1
        return self.x.grad


@eager
class RequiresGradAsFlag(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        first = not self.x.requires_grad
        self.x.requires_grad_()
        return first * self.h


@eager
class GrowingTensor(Toy):
    def make(self, k):
        self.history = state(torch.zeros(0))

    def pay(self):
        self.history = torch.cat([self.history, self.h[:, None]], 1)
        return self.history.sum(1)


@eager
class PercentFormat(Toy):
    def pay(self):
        return len("%s" % self.age) * self.h  # noqa: UP031


@eager
class SuppressedBranch(Toy):
    def pay(self):
        with contextlib.suppress(BaseException):
            return self.h * int(self.age)
        return 0


@eager
class RangeOfTensor(Toy):
    def pay(self):
        return sum(self.h for _ in range(self.t))


@eager
class BuiltinMax(Toy):
    def pay(self):
        return max(self.h, self.age / 8)


@eager
class TensorOfTensors(Toy):
    def pay(self):
        return torch.tensor([self.age * self.h])


@eager
class TensorAsFill(Toy):
    def pay(self):
        return torch.full((1,), (self.age * self.h).item())


@eager
class CounterAfterUnfusedOperator(Toy):
    def make(self, k):
        self.n = 0

    def pay(self):
        x = torch.special.i0(self.h)
        self.n += 1
        return x * self.n


@eager
class BranchAfterUnfusedOperator(Toy):
    def pay(self):
        x = torch.special.i0(self.h)
        return x if self.age > LATE else -x


@refused
class MeanAfterUnfusedOperator(Toy):
    def pay(self):
        return torch.special.i0(self.h).mean() * self.t


@refused
class UnfusedOperatorThatMixes(Toy):
    def pay(self):
        return torch.logcumsumexp(self.h, 0)


@refused
class MedianOfLearners(Toy):
    def pay(self):
        return self.h.median() * self.t


@refused
class MixedInReset(Toy):
    def make(self, k):
        self.x = state(0.0)

    def begin(self):
        self.x += self.h.sum()

    def pay(self):
        return self.x


@refused
class MixedInOnEpisode(Toy):
    def make(self, k):
        self.x = state(0.0)

    def on_episode(self, episode):
        self.x += (episode * self.h).amax()

    def pay(self):
        return self.x


@refused
class MixedByBroadcast(Toy):
    def pay(self):
        return (self.h[:, None] * self.h).sum(1)


@unsweepable
class MixedByFlatIndex(Toy):
    def make(self, k):
        self.x = state(torch.tensor([k, 0.0]))

    def pay(self):
        return self.x.take(self.t % 2)


@refused
class MixedInRepeat(Toy):
    def pay(self):
        total = torch.zeros_like(self.h)
        repeat(self.t, lambda index: total.add_((index < self.t) * self.h.sum()))
        return total


@fused
class IndexInRepeat(Toy):
    def pay(self):
        total = torch.zeros_like(self.h)
        repeat(self.t, lambda index: total.add_((index < self.t) * index * self.h))
        return total


@fused
class ExactType(Toy):
    def pay(self):
        return self.h * (2 if type(self.t) is torch.Tensor else 3) * (5 if self.t.device.type == "cpu" else 7)


@fused
class IsParameter(Toy):
    def make(self, k):
        self.w = weights(k)

    def pay(self):
        return self.w * (2 if isinstance(self.w, nn.Parameter) else 3)


@fused
class SumOfParameters(Toy):
    def make(self, k):
        self.w = weights(k)
        self.v = weights(2.0)

    def pay(self):
        return sum(self.parameters())


@fused
class IdentityOfTensors(Toy):
    def make(self, k):
        self.a = state(0.0)
        self.b = self.a if k == 1 else state(0.0)

    def pay(self):
        return self.t * (2 if self.a is self.b else 3)


@fused
class IdentityOfLists(Toy):
    def make(self, k):
        self.a = [1]
        self.b = self.a if k == 1 else [1]

    def pay(self):
        return self.t * (2 if self.a is self.b else 3)


@eager
class TensorSubclass(Toy):
    def make(self, k):
        self.x = state(k).as_subclass(Doubling)

    def pay(self):
        return self.x * self.t


@fused
class TaggedNumber(Toy):
    def make(self, k):
        self.number = Tagged(1)
        self.number.gain = k

    def pay(self):
        return self.number.gain * self.t


@eager
class TaggedTensor(Toy):
    def make(self, k):
        self.x = state(0.0)
        self.x.gain = k

    def pay(self):
        return self.x.gain * self.t


@fused
class TaggedFunction(Toy):
    def make(self, k):
        self.function = lambda: None
        self.function.gain = k

    def pay(self):
        return self.function.gain * self.t


@fused
class DefaultFactory(Toy):
    def make(self, k):
        self.table = collections.defaultdict(lambda: k)

    def pay(self):
        return self.table.default_factory() * self.t


@fused
class DequeLimit(Toy):
    def make(self, k):
        self.line = collections.deque(maxlen=int(k))

    def pay(self):
        return self.line.maxlen * self.t


@eager
class MaskedArray(Toy):
    def make(self, k):
        self.array = np.ma.array([1.0, 2.0, 4.0], mask=[k == 1, k == 2, k == 3])

    def pay(self):
        return float(self.array.sum()) * self.t


@eager
class FrameAttributes(Toy):
    def make(self, k):
        self.table = pd.DataFrame({"a": [1]})
        self.table.attrs["gain"] = k

    def pay(self):
        return self.table.attrs["gain"] * self.t


@fused
class EvalMode(Toy):
    def make(self, k):
        self.layer = nn.Identity().train(k == 1)

    def pay(self):
        return self.t * (2 if self.layer.training else 3)


@eager
class ExpandedState(Toy):
    def make(self, k):
        self.x = state(k).expand(1, 1)

    def pay(self):
        return self.x[:, 0] * self.t


@eager
class SparseTable(Toy):
    def make(self, k):
        self.table = (torch.eye(11) * k).to_sparse()

    def pay(self):
        return self.table.to_dense()[self.t, self.t]


@mixed
class ComplexPhase(Toy):
    def make(self, k):
        self.z = state(torch.tensor(1j))

    def pay(self):
        self.z *= torch.polar(torch.ones_like(self.h), self.h)
        return self.z.real


@fused
class InfiniteState(Toy):
    def make(self, k):
        self.best = state(-math.inf)

    def pay(self):
        self.best.copy_(torch.maximum(self.best, self.age * self.h))
        return self.best


@fused
class TiesAndNegativeIndices(Toy):
    def make(self, k):
        self.x = state(torch.tensor([1.0, 5.0, 5.0, k]))

    def pay(self):
        return (
            self.x.argmax(1)
            + self.x.sort(dim=1, stable=True).indices[:, -1]
            + self.x[torch.arange(len(self.t)), -1 - self.t % 4]
        )


@eager
class WideIntegers(Toy):
    def make(self, k):
        self.x = state(2**53 + 1)

    def pay(self):
        self.x *= 3
        return (self.x % 7 + (self.x >> 61) + 2**self.t) * self.h


@fused
class BooleanSums(Toy):
    def pay(self):
        return ((self.t > 1) + (self.t > 2)) * self.h + (~self.t) + self.h.clamp(3, 2)


@fused
class ReadBeforeWrite(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        before = self.x
        converted = self.x.float().contiguous()
        self.x += self.h
        return before + converted


@fused
class ViewAfterReshape(Toy):
    def make(self, k):
        self.x = state(torch.zeros(2, 2))

    def pay(self):
        self.x.flatten(1)[:, 1] += self.h
        self.x.mT.flatten(1)[:, 0] += 1
        self.x.diagonal(dim1=1, dim2=2).add_(2)
        return self.x.sum((1, 2))


@fused
class UnclonedObservation(Toy):
    def step(self, action):
        return super().step(action)._replace(observation=Observation(self.t))
