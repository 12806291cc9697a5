"""Idioms with no changing Python state. Most should fuse, and each grid point keeps its own values."""

import copy
import dataclasses
import fractions
import functools
import itertools
import logging
import math
import operator
import re
import types
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from idioms_base import Toy, eager, fused, mixed, refused
from torch import nn

from dopatorch.core import Part, hyper, repeat, shared, state

SCALES = {"gain": 2.0}
GLOBAL_TABLE = torch.arange(11.0)


class Gains(NamedTuple):
    up: float
    down: float


@dataclasses.dataclass(frozen=True)
class Frozen:
    gain: float = dataclasses.field(compare=False, repr=False)


class Scale:
    __slots__ = ("gain",)

    def __init__(self, gain):
        self.gain = gain

    def __call__(self, x):
        return self.gain * x


class Leak(Part):
    def __init__(self, rate: float = 0.1):
        super().__init__()
        self.rate = hyper(rate)
        self.x = state(0.0)

    def forward(self, x):
        self.x += self.rate * (x - self.x)
        return self.x


class EpisodeClock(Part):
    def __init__(self):
        super().__init__()
        self.episode = state(0)

    def on_episode(self, episode):
        self.episode.copy_(episode)


@functools.cache
def factorial(n):
    return math.factorial(n)


@functools.singledispatch
def doubled(x):
    return 2 * x


@fused
class Plain(Toy):
    def pay(self):
        return self.h * self.age


@fused
class PlainNumber(Toy):
    def make(self, k):
        self.gain = k

    def pay(self):
        return self.gain * self.t


@fused
class ReadsSettings(Toy):
    def pay(self):
        return self.settings["k"] * self.t


@fused
class ClosedOverNumber(Toy):
    def make(self, k):
        self.scale = lambda x: k * x

    def pay(self):
        return self.scale(self.t)


@fused
class ClosedOverSelf(Toy):
    def make(self, k):
        self.scale = lambda: self.h * self.age

    def pay(self):
        return self.scale()


@fused
class ClosedOverState(Toy):
    def make(self, k):
        x = self.x = state(0.0)
        self.bump = lambda: x.add_(k)

    def pay(self):
        self.bump()
        return self.x


@fused
class BoundTensorMethod(Toy):
    def make(self, k):
        self.x = state(0.0)
        self.bump = self.x.add_

    def pay(self):
        self.bump(self.h)
        return self.x


@fused
class DefaultNumber(Toy):
    def make(self, k):
        self.scale = lambda x, *, gain=k: gain * x

    def pay(self):
        return self.scale(self.t)


@fused
class Partial(Toy):
    def make(self, k):
        self.scale = functools.partial(torch.mul, other=k)

    def pay(self):
        return self.scale(self.t)


@eager
class MethodCaller(Toy):
    def make(self, k):
        self.scale = operator.methodcaller("mul", k)

    def pay(self):
        return self.scale(self.t)


@fused
class FloatMethod(Toy):
    def make(self, k):
        self.gain = k.__mul__

    def pay(self):
        return self.gain(2.0) * self.t


@fused
class SlottedCallable(Toy):
    def make(self, k):
        self.scale = Scale(k)

    def pay(self):
        return self.scale(self.t)


@fused
class FieldLeftOutOfEquality(Toy):
    def make(self, k):
        self.frozen = Frozen(k)

    def pay(self):
        return self.frozen.gain * self.t


@fused
class NamedGains(Toy):
    def make(self, k):
        self.gains = Gains(k, -k)

    def pay(self):
        return torch.where(self.t > 1, self.gains.up, self.gains.down)


@fused
class LocalClass(Toy):
    def make(self, k):
        class Local:
            gain = k

        self.local = Local()

    def pay(self):
        return self.local.gain * self.t


@fused
class EvaluatedText(Toy):
    def make(self, k):
        self.scale = eval(f"lambda x: {k} * x")

    def pay(self):
        return self.scale(self.t)


@fused
class ChosenFunction(Toy):
    def make(self, k):
        self.shape = [torch.sin, torch.cos, torch.tanh][int(k) - 1]

    def pay(self):
        return self.shape(self.t * 1.0)


@fused
class ChosenModule(Toy):
    def make(self, k):
        self.shape = nn.LeakyReLU(k)

    def pay(self):
        return self.shape(-1.0 * self.t)


@fused
class SignedZero(Toy):
    def make(self, k):
        self.zero = 0.0 if k == 1 else -0.0

    def pay(self):
        return math.copysign(1, self.zero) * self.t


@fused
class EqualNumbersOfTwoTypes(Toy):
    def make(self, k):
        self.one = 1 if k == 1 else True

    def pay(self):
        return self.t * (2 if self.one is True else 3)


@fused
class OrderOfKeys(Toy):
    def make(self, k):
        self.arms = {"a": 1, "b": 2} if k == 1 else {"b": 2, "a": 1}

    def pay(self):
        return self.t * next(iter(self.arms.values()))


@fused
class MiddleOfLongArray(Toy):
    def make(self, k):
        self.table = np.zeros(5000)
        self.table[2501] = k

    def pay(self):
        return float(self.table[2501]) * self.t


@eager
class ReadsDataFrame(Toy):
    def make(self, k):
        self.table = pd.DataFrame({"gain": [k]})

    def pay(self):
        return float(self.table.gain.iloc[0]) * self.t


@fused
class HoldsDataFrame(Toy):
    def make(self, k):
        self.table = pd.DataFrame({"gain": [k]})


@fused
class ExactFraction(Toy):
    def make(self, k):
        self.gain = fractions.Fraction(int(k), 3)

    def pay(self):
        return float(self.gain) * self.t


@eager
class Pattern(Toy):
    def make(self, k):
        self.pattern = re.compile("a" * int(k))

    def pay(self):
        return len(self.pattern.findall("aaaaaa")) * self.t


@eager
class ReadsGlobals(Toy):
    def pay(self):
        return SCALES["gain"] * GLOBAL_TABLE[self.t] * self.h


@eager
class PureCache(Toy):
    def pay(self):
        return factorial(3) * self.h


@fused
class SingleDispatch(Toy):
    def pay(self):
        return doubled(self.h)


@fused
class NumpyConstant(Toy):
    def pay(self):
        return float(np.exp(-0.5)) * math.pi * self.h


@fused
class ImportInStep(Toy):
    def pay(self):
        from math import e

        return e * self.h


@eager
class DebugLogging(Toy):
    def pay(self):
        logging.getLogger(__name__).debug("a step")
        return self.h


@fused
class Property(Toy):
    @property
    def gain(self):
        return self.h * self.age

    def pay(self):
        return self.gain


@fused
class LocalContainers(Toy):
    def pay(self):
        terms = {}
        for power in range(3):
            terms[power] = self.h * self.t**power
        return sum(term for term in terms.values())


@eager
class CaughtKeyError(Toy):
    def pay(self):
        try:
            return SCALES["missing"]
        except KeyError:
            return self.h


@fused
class Alias(Toy):
    def make(self, k):
        self.a = state(0.0)
        self.b = self.a

    def pay(self):
        self.a += self.h
        return self.b


@fused
class AliasAtOnePoint(Toy):
    def make(self, k):
        self.a = state(0.0)
        self.b = self.a if k == 1 else state(0.0)

    def pay(self):
        self.a += 1
        return self.b


@eager
class ColumnView(Toy):
    def make(self, k):
        self.both = state(torch.zeros(2))
        self.first = self.both[:, 0]

    def pay(self):
        self.first += self.h
        return self.both.sum(1)


@eager
class TransposedView(Toy):
    def make(self, k):
        self.matrix = state(torch.zeros(2, 2))
        self.flipped = self.matrix.mT

    def pay(self):
        self.matrix[:, 0, 1] += self.h
        return self.flipped[:, 1, 0]


@eager
class DetachedAlias(Toy):
    def make(self, k):
        self.a = state(0.0)
        self.b = self.a.detach()

    def pay(self):
        self.a += self.h
        return self.b


@eager
class ViewMadeInInitialise(Toy):
    def make(self, k):
        self.both = state(torch.zeros(2))

    def initialise(self):
        self.first = self.both[:, 0]

    def pay(self):
        self.both += self.h[:, None]
        return self.first


@fused
class StatesInList(Toy):
    def make(self, k):
        self.xs = [state(0.0), state(k)]

    def pay(self):
        self.xs[0].add_(self.xs[1])
        return self.xs[0]


@fused
class AugmentedInDict(Toy):
    def make(self, k):
        self.xs = {"x": state(0.0)}

    def pay(self):
        self.xs["x"] += self.h
        return self.xs["x"]


@fused
class HypersInNamespace(Toy):
    def make(self, k):
        self.box = types.SimpleNamespace(gain=hyper(k), x=state(0.0))

    def pay(self):
        self.box.x.add_(self.box.gain)
        return self.box.x


@fused
class HyperInSlots(Toy):
    def make(self, k):
        self.scale = Scale(hyper(k))

    def pay(self):
        return self.scale(self.t)


@eager
class DerivedFromHyper(Toy):
    def make(self, k):
        self.square = self.h**2

    def pay(self):
        return self.square * self.t


@eager
class ClonedState(Toy):
    def make(self, k):
        self.a = state(k)
        self.b = self.a.clone()

    def pay(self):
        self.b += self.a
        return self.b


@fused
class RegisteredBuffer(Toy):
    def make(self, k):
        self.register_buffer("x", torch.zeros(1))

    def pay(self):
        self.x += self.h
        return self.x


@fused
class SharedTable(Toy):
    def make(self, k):
        self.table = shared(torch.arange(11.0) * k)

    def pay(self):
        return self.table[self.t]


@eager
class TableAsLongAsTheCrowd(Toy):
    def make(self, k):
        self.table = torch.tensor([1.0, 2.0, 4.0]) * k

    def pay(self):
        return self.table[self.t % 3]


@fused
class PartsInDict(Toy):
    def make(self, k):
        self.leaks = {"fast": Leak(k / 4), "slow": Leak()}

    def pay(self):
        return self.leaks["fast"](self.t) - self.leaks["slow"](self.t)


@fused
class PartUsedTwice(Toy):
    def make(self, k):
        self.first = self.second = Leak(k / 4)

    def pay(self):
        self.first(self.t)
        return self.second(self.t)


@fused
class CopiedPart(Toy):
    def make(self, k):
        self.first = Leak(k / 4)
        self.second = copy.deepcopy(self.first)

    def pay(self):
        return self.first(self.t) + self.second(self.age)


@fused
class PartInSequential(Toy):
    def make(self, k):
        self.chain = nn.Sequential(Leak(k / 4), nn.Tanh(), Leak())

    def pay(self):
        return self.chain(self.t)


@fused
class ClockInModuleList(Toy):
    def make(self, k):
        self.clocks = nn.ModuleList([EpisodeClock()])

    def pay(self):
        return self.clocks[0].episode * self.h


@fused
class PartKnowsOwner(Toy):
    def make(self, k):
        self.leak = Leak()
        self.leak.owner = [self]

    def pay(self):
        return self.leak(self.leak.owner[0].age * self.h)


@fused
class PureHook(Toy):
    def make(self, k):
        self.layer = nn.Identity()
        self.layer.register_forward_hook(lambda module, inputs, output: output * k)

    def pay(self):
        return self.layer(self.t * 1.0)


@fused
class ChangedHyper(Toy):
    def make(self, k):
        self.gain = hyper(k)

    def pay(self):
        self.gain *= 0.9
        return self.gain


@fused
class SizedByTheCrowd(Toy):
    def pay(self):
        return torch.ones(len(self.t)) * self.h


@fused
class RowIndices(Toy):
    def make(self, k):
        self.visits = state(torch.zeros(11))

    def pay(self):
        rows = torch.arange(len(self.t))
        self.visits[rows, self.t] += self.h
        return self.visits[rows, self.t]


@refused
class NumberOfLearners(Toy):
    def pay(self):
        return self.h / len(self.h)


@refused
class BranchOnTheCrowd(Toy):
    def pay(self):
        return self.h if self.h.numel() == 1 else -self.h


@refused
class RowNumber(Toy):
    def pay(self):
        return self.h + torch.arange(len(self.h))


@fused
class Squeezed(Toy):
    def pay(self):
        return self.h[:, None].squeeze() * self.t


@fused
class MaskedAssignment(Toy):
    def make(self, k):
        self.x = state(torch.zeros(2))

    def pay(self):
        self.x += self.h[:, None]
        self.x[self.x > 4] = 0
        return self.x.sum(1)


@fused
class MaskedLearners(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        self.x[self.t == 2] += 1
        return self.x * self.h


@fused
class OutArgument(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        torch.add(self.x, self.h, out=self.x)
        return self.x


@fused
class ShiftedInPlace(Toy):
    def make(self, k):
        self.line = state(torch.zeros(3))

    def pay(self):
        self.line[:, 1:] = self.line[:, :-1].clone()
        self.line[:, 0] = self.age * self.h
        return self.line[:, 2]


@fused
class WrittenThroughData(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        self.x.data.add_(self.h)
        return self.x


@fused
class ConstantChangedInPlace(Toy):
    def pay(self):
        x = torch.tensor([1.0, 2.0])
        x += 1
        return x[0] * self.h


@fused
class ByteThatWraps(Toy):
    def make(self, k):
        self.x = state(torch.tensor(0, dtype=torch.uint8))

    def pay(self):
        self.x += 37
        return self.x * self.h


@fused
class NegativeDivision(Toy):
    def pay(self):
        return (-self.age // 4 + -self.age % 3 + torch.fmod(-self.age, 3)) * self.h


@fused
class RoundsToEven(Toy):
    def pay(self):
        return (self.age * self.h / 2).round() + (-self.age / 4).long()


@fused
class DoubleState(Toy):
    def make(self, k):
        self.x = state(torch.tensor(2.0**30, dtype=torch.float64))

    def pay(self):
        self.x += self.h
        return (self.x % 7).float()


@mixed
class HalfPrecision(Toy):
    def pay(self):
        return (self.age * self.h * 100.1).half().float()


@fused
class NanToNumber(Toy):
    def pay(self):
        return torch.maximum((self.t - 2.0).sqrt(), self.h).nan_to_num(-1.0)


@fused
class RepeatOverList(Toy):
    def pay(self):
        sums = [torch.zeros_like(self.h)]

        def body(index):
            sums[0] += (index < self.t) * self.h

        repeat(self.t, body)
        return sums[0]


@eager
class RepeatRebinds(Toy):
    def pay(self):
        total = torch.zeros_like(self.h)

        def body(index):
            nonlocal total
            total = total + (index < self.t) * self.h

        repeat(self.t, body)
        return total


@eager
class RepeatCountsInPython(Toy):
    def pay(self):
        passes = []
        repeat(self.t, passes.append)
        return len(passes) * self.h


@eager
class RepeatOverIterator(Toy):
    def pay(self):
        total = torch.zeros_like(self.h)
        terms = itertools.count()
        repeat(self.t, lambda index: total.add_((index < self.t) * next(terms) * self.h))
        return total


@fused
class NestedRepeat(Toy):
    def pay(self):
        total = torch.zeros_like(self.h)
        repeat(self.t, lambda i: repeat(self.t, lambda j: total.add_((i < self.t) * (j < self.t) * self.h)))
        return total
