"""Idioms that keep Python state of their own. Each learner needs a copy, and no kernel may freeze it."""

import collections
import contextlib
import dataclasses
import enum
import functools
import heapq
import io
import itertools
import math
import operator
import queue
import random
import weakref

import numpy as np
import pandas as pd
import torch
from idioms_base import LATE, Toy, eager
from torch import nn

from dopatorch.core import state


class Counter:
    def __init__(self, by):
        self.by = by
        self.n = 0

    def tick(self):
        self.n += self.by
        return self.n


class Slotted:
    __slots__ = ("n",)


@dataclasses.dataclass
class Record:
    by: float
    n: float = 0.0


class Phase(enum.Enum):
    EARLY = 0
    LATER = 1


class Ticking:
    def __get__(self, owner, kind=None):
        if owner is None:
            return self
        owner.ticks += 1
        return owner.ticks


@eager
class PlainCounter(Toy):
    def make(self, k):
        self.n = 0

    def pay(self):
        self.n += 1
        return self.h * (self.n > LATE)


@eager
class BoundMethod(Toy):
    def make(self, k):
        self.tick = Counter(k).tick

    def pay(self):
        return self.tick()


@eager
class BuiltinBoundMethod(Toy):
    def make(self, k):
        self.pop = [k * n for n in range(200)].pop

    def pay(self):
        return self.pop()


@eager
class MethodWrapper(Toy):
    def make(self, k):
        self.tick = itertools.count(k).__next__

    def pay(self):
        return self.tick()


@eager
class Slots(Toy):
    def make(self, k):
        self.box = Slotted()
        self.box.n = k

    def pay(self):
        self.box.n += 1
        return self.box.n


@eager
class Dataclass(Toy):
    def make(self, k):
        self.record = Record(k)

    def pay(self):
        self.record.n += self.record.by
        return self.record.n


@eager
class OwnClosure(Toy):
    def make(self, k):
        n = 0

        def tick():
            nonlocal n
            n += k
            return n

        self.tick = tick

    def pay(self):
        return self.tick()


@eager
class OwnDefaultArgument(Toy):
    def make(self, k):
        def tick(seen=[]):  # noqa: B006
            seen.append(k)
            return sum(seen)

        self.tick = tick

    def pay(self):
        return self.tick()


@eager
class Generator(Toy):
    def make(self, k):
        self.rewards = (k * (n > LATE) for n in itertools.count())

    def pay(self):
        return next(self.rewards)


@eager
class GeneratorOverSelf(Toy):
    def make(self, k):
        self.rewards = self.schedule()

    def schedule(self):
        while True:
            yield self.age * self.h

    def pay(self):
        return next(self.rewards)


@eager
class GeneratorPerEpisode(Toy):
    def begin(self):
        self.rewards = iter(range(20))

    def pay(self):
        return next(self.rewards) * self.h


@eager
class Cycle(Toy):
    def make(self, k):
        self.rewards = itertools.cycle([0] * LATE + [k])

    def pay(self):
        return next(self.rewards)


@eager
class ForOverIterator(Toy):
    def make(self, k):
        self.rewards = iter([0] * LATE + [k] * 99)

    def pay(self):
        for reward in self.rewards:
            return reward
        return -1


@eager
class UnpackedIterator(Toy):
    def make(self, k):
        self.rewards = iter([k, k])

    def pay(self):
        return sum([*self.rewards])


@eager
class LazyMap(Toy):
    def make(self, k):
        self.rewards = map(k.__mul__, range(200))

    def pay(self):
        return next(self.rewards)


@eager
class Deque(Toy):
    def make(self, k):
        self.line = collections.deque([0] * LATE + [k])

    def pay(self):
        self.line.rotate(-1)
        return self.line[0]


@eager
class DelayLine(Toy):
    def make(self, k):
        self.line = collections.deque([0.0, 0.0], maxlen=2)

    def pay(self):
        self.line.append(self.age * self.h)
        return self.line[0]


@eager
class DefaultDictRead(Toy):
    def make(self, k):
        self.seen = collections.defaultdict(float)

    def pay(self):
        return self.seen[len(self.seen)] + len(self.seen) * self.h


@eager
class DictOrder(Toy):
    def make(self, k):
        self.arms = collections.OrderedDict(a=0.0, b=k, c=5.0)

    def pay(self):
        first = next(iter(self.arms))
        self.arms.move_to_end(first)
        return self.arms[first]


@eager
class Heap(Toy):
    def make(self, k):
        self.due = [k, 2.5, 7.0]

    def pay(self):
        return heapq.heapreplace(self.due, self.due[0] + 3)


@eager
class ListOperator(Toy):
    def make(self, k):
        self.box = [[]]

    def pay(self):
        seen = self.box[0]
        seen += [1]
        return len(seen) * self.h


@eager
class OperatorSetitem(Toy):
    def make(self, k):
        self.box = [k]

    def pay(self):
        operator.setitem(self.box, 0, self.box[0] + 1)
        return self.box[0]


@eager
class SortWithKey(Toy):
    def make(self, k):
        self.arms = [k, 5.0, 9.0]

    def pay(self):
        list(map(list.reverse, [self.arms]))
        return self.arms[0]


@eager
class ResetCounter(Toy):
    def make(self, k):
        self.n = 0

    def begin(self):
        self.n = 0

    def pay(self):
        self.n += 1
        return self.n * self.h


@eager
class Toggle(Toy):
    def make(self, k):
        self.on = False

    def pay(self):
        self.on = not self.on
        return self.on * self.h


@eager
class SetInOnEpisode(Toy):
    def make(self, k):
        self.phase = Phase.EARLY

    def on_episode(self, episode):
        if episode >= 10:
            self.phase = Phase.LATER

    def pay(self):
        return self.phase.value * self.h


@eager
class CountedAtTheEnd(Toy):
    def make(self, k):
        self.ended = 0

    def pay(self):
        return self.h * (self.ended > 9)

    def end_episode(self):
        self.ended += 1
        return {}


@eager
class FirstCallFlag(Toy):
    def make(self, k):
        self.fresh = True

    def pay(self):
        reward = self.fresh * self.h
        self.fresh = False
        return reward


@eager
class LazyAttribute(Toy):
    def pay(self):
        if not hasattr(self, "first"):
            self.first = self.age * self.h
        return self.first


@eager
class CachedProperty(Toy):
    @functools.cached_property
    def first(self):
        return self.age * self.h

    def pay(self):
        return self.first


@eager
class OwnLruCache(Toy):
    def make(self, k):
        self.first = functools.cache(lambda: self.age * self.h)

    def pay(self):
        return self.first()


@eager
class Descriptor(Toy):
    tick = Ticking()

    def make(self, k):
        self.ticks = k

    def pay(self):
        return self.tick


@eager
class InstanceDict(Toy):
    def pay(self):
        vars(self)["n"] = vars(self).get("n", 0) + 1
        return self.n * self.h


@eager
class ObjectSetattr(Toy):
    def make(self, k):
        self.n = k

    def pay(self):
        object.__setattr__(self, "n", self.n + 1)
        return self.n


@eager
class SwappedMethod(Toy):
    def pay(self):
        self.pay = self.later
        return 0

    def later(self):
        return self.age * self.h


class Second(Toy):
    def pay(self):
        return self.age * self.h


@eager
class SwappedClass(Toy):
    def pay(self):
        self.__class__ = Second
        return 0


@eager
class PartialWithList(Toy):
    def make(self, k):
        self.tick = functools.partial(list.pop, [k * n for n in range(200)])

    def pay(self):
        return self.tick()


@eager
class NumpyInPlace(Toy):
    def make(self, k):
        self.trace = np.zeros(2)

    def pay(self):
        np.add(self.trace, 1, out=self.trace)
        return self.trace[0] * self.h


@eager
class NumpyView(Toy):
    def make(self, k):
        self.table = np.zeros((2, 2))
        self.row = self.table[1]

    def pay(self):
        self.row += 1
        return self.table.sum() * self.h


@eager
class NumpyViewOfState(Toy):
    def make(self, k):
        self.x = state(0.0)
        self.array = self.x.numpy()

    def pay(self):
        self.array += 1
        return self.x * self.h


@eager
class StateFromNumpy(Toy):
    def make(self, k):
        self.array = np.zeros(1, dtype=np.float32)
        self.x = torch.from_numpy(self.array)

    def pay(self):
        self.array += 1
        return self.x * self.h


@eager
class Memoryview(Toy):
    def make(self, k):
        self.bytes = bytearray(1)
        self.view = memoryview(self.bytes)

    def pay(self):
        self.view[0] += 1
        return self.bytes[0] * self.h


@eager
class DataFrameCell(Toy):
    def make(self, k):
        self.table = pd.DataFrame({"n": [k]})

    def pay(self):
        self.table.iat[0, 0] += 1
        return self.table.iat[0, 0]


@eager
class TextStream(Toy):
    def make(self, k):
        self.text = io.StringIO("0" * LATE + str(int(k)) * 99)

    def pay(self):
        return int(self.text.read(1))


@eager
class Queue(Toy):
    def make(self, k):
        self.waiting = queue.Queue()

    def pay(self):
        self.waiting.put(1)
        return self.waiting.qsize() * self.h


@eager
class SeededGenerator(Toy):
    def make(self, k):
        self.generator = np.random.default_rng(int(k))

    def pay(self):
        return self.generator.random()


@eager
class SeededPythonGenerator(Toy):
    def make(self, k):
        self.generator = random.Random(k)

    def pay(self):
        return self.generator.random()


@eager
class SeededTorchGenerator(Toy):
    def make(self, k):
        self.generator = torch.Generator().manual_seed(int(k))

    def pay(self):
        return torch.rand(1, generator=self.generator)


@eager
class Rebound(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        self.x = self.x + self.h
        return self.x


@eager
class SwappedTensors(Toy):
    def make(self, k):
        self.a = state(0.0)
        self.b = state(k)

    def pay(self):
        self.a, self.b = self.b, self.a
        return self.a


@eager
class ReboundData(Toy):
    def make(self, k):
        self.x = state(0.0)

    def pay(self):
        self.x.data = self.x + self.h
        return self.x


@eager
class AttributeOfTensor(Toy):
    def make(self, k):
        self.x = state(0.0)
        self.x.visits = 0

    def pay(self):
        self.x.visits += 1
        return self.x.visits * self.h


@eager
class UnregisteredTensor(Toy):
    def make(self, k):
        self.x = torch.zeros(1)

    def pay(self):
        self.x += self.h
        return self.x


@eager
class TrainingFlag(Toy):
    def pay(self):
        self.train(not self.training)
        return self.training * self.h


@eager
class ContextManager(Toy):
    def make(self, k):
        self.entered = 0

    @contextlib.contextmanager
    def trial(self):
        yield
        self.entered += 1

    def pay(self):
        with self.trial():
            return self.entered * self.h


@eager
class ForwardHook(Toy):
    def make(self, k):
        self.layer = nn.Identity()
        self.calls = []
        self.layer.register_forward_hook(lambda *_: self.calls.append(1))

    def pay(self):
        return self.layer(self.h) * len(self.calls)


@eager
class WeakReference(Toy):
    def make(self, k):
        self.counter = Counter(k)
        self.weak = weakref.ref(self.counter)

    def pay(self):
        self.weak().tick()
        return self.counter.n


@eager
class SwallowedBranch(Toy):
    def pay(self):
        try:
            return ([0] * LATE + [1] * 99)[int(self.age)] * self.h
        except BaseException:
            return 0


@eager
class ReturnInFinally(Toy):
    def pay(self):
        reward = 0
        try:
            reward = float(self.age) * self.h
        finally:
            return reward  # noqa: B012, SIM107


@eager
class FormattedTensor(Toy):
    def pay(self):
        return len(f"{self.age}") * self.h


@eager
class PrintedTensor(Toy):
    def pay(self):
        return len(str(self.age)) * self.h


@eager
class TensorAsKey(Toy):
    def make(self, k):
        self.table = {n: k * n for n in range(11)}

    def pay(self):
        return self.table[self.t.tolist()[0]]


@eager
class Membership(Toy):
    def pay(self):
        return self.h * (self.age in [LATE, LATE + 1])


@eager
class NumpyOfTensor(Toy):
    def pay(self):
        return torch.as_tensor(np.sin(np.asarray(self.age * self.h)))


@eager
class MathOfTensor(Toy):
    def pay(self):
        return math.sin(self.age) * self.h


@eager
class TensorEqual(Toy):
    def pay(self):
        return self.h * torch.equal(self.age, self.t)


@eager
class WhileOnTensor(Toy):
    def pay(self):
        x = self.age * self.h
        while x > 4:
            x = x / 2
        return x
