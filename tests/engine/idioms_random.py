"""Idioms that draw random numbers. Each learner's must follow from its seed."""

import copy
import random
import types

import numpy as np
import scipy.stats
import torch
from idioms_base import LATE, Rule, Toy, eager, fused
from torch import nn

from dopatorch.core import Part, Stream, hyper, repeat, shared, state, weights


class Once(Toy):
    """Draws before the first episode, and never again."""

    def pay(self):
        return self.x * self.h


class Noise(Part):
    def __init__(self):
        super().__init__()
        self.random = Stream()


@fused
class OwnStream(Toy):
    def make(self, k):
        self.random = Stream()

    def pay(self):
        return self.random.normal() * self.h


@fused
class StreamsInList(Toy):
    def make(self, k):
        self.streams = [Stream(), Stream()]

    def pay(self):
        return self.streams[0].uniform() - self.streams[1].uniform()


@fused
class StreamsInNestedDict(Toy):
    def make(self, k):
        self.streams = {"a": {"b": (Stream(),)}, "a.b": (Stream(),)}

    def pay(self):
        return self.streams["a"]["b"][0].uniform() - self.streams["a.b"][0].uniform()


@fused
class StreamsInNamespace(Toy):
    def make(self, k):
        self.box = types.SimpleNamespace(a=Noise(), b=Noise())

    def pay(self):
        return self.box.a.random.uniform() - self.box.b.random.uniform()


@fused
class StreamInClosure(Toy):
    def make(self, k):
        stream = Stream()
        self.draw = lambda: stream.uniform()

    def pay(self):
        return self.draw()


@fused
class BoundStreamMethods(Toy):
    def make(self, k):
        self.first = Stream().uniform
        self.second = Stream().uniform

    def pay(self):
        return self.first() - self.second()


@fused
class CopiedStream(Toy):
    def make(self, k):
        self.first = Stream()
        self.second = copy.deepcopy(self.first)

    def pay(self):
        return self.first.uniform() - self.second.uniform()


@eager
class StreamMadeInInitialise(Toy):
    def initialise(self):
        self.random = Stream()

    def pay(self):
        return self.random.uniform()


@eager
class StreamMadeInStep(Toy):
    def pay(self):
        return Stream().uniform()


@fused
class StreamInRepeat(Toy):
    def make(self, k):
        self.random = Stream()

    def pay(self):
        total = torch.zeros_like(self.h)
        repeat(self.t, lambda index: total.add_((index < self.t) * self.random.uniform()))
        return total


@eager
class BranchOnStream(Toy):
    def make(self, k):
        self.random = Stream()

    def pay(self):
        return self.random.normal() if self.random.uniform() < 0.5 else 0


@eager
class TorchRand(Toy):
    def pay(self):
        return torch.rand(len(self.t))


@eager
class TorchInPlace(Toy):
    def pay(self):
        return torch.empty_like(self.h).exponential_()


@eager
class Dropout(Toy):
    def pay(self):
        return nn.functional.dropout(self.h[:, None] * torch.arange(20.0)).sum(1)


@eager
class TorchDistribution(Toy):
    def pay(self):
        return torch.distributions.Gamma(self.h, 1.0).sample()


@eager
class PythonRandom(Toy):
    def pay(self):
        return random.random()


@eager
class NumpyRandom(Toy):
    def pay(self):
        return np.random.normal()


@eager
class ScipyRandom(Toy):
    def pay(self):
        return scipy.stats.norm.rvs()


@eager
class RandomOnlyLate(Toy):
    def pay(self):
        return random.random() if self.age > LATE else 0


@eager
class ShuffledEachEpisode(Toy):
    def make(self, k):
        self.order = list(range(20))

    def begin(self):
        random.shuffle(self.order)

    def pay(self):
        return self.order[0] * self.h


@eager
class UnseededGenerator(Toy):
    def make(self, k):
        self.generator = np.random.default_rng()

    def pay(self):
        return self.generator.random()


@eager
class UnseededGeneratorInStep(Toy):
    def pay(self):
        return np.random.default_rng().random()


class UnseededPythonGenerator(Toy):
    def make(self, k):
        self.generator = random.Random()

    def pay(self):
        return self.generator.random()


@eager
class UnseededRandomState(Toy):
    def make(self, k):
        self.generator = np.random.RandomState()

    def pay(self):
        return self.generator.rand()


@eager
class DerivedGenerator(Toy):
    def make(self, k):
        self.generator = np.random.default_rng(random.getrandbits(32))

    def pay(self):
        return self.generator.random()


@fused
class TorchInConstructor(Once):
    def make(self, k):
        self.x = state(torch.randn(()))


@fused
class NumpyInConstructor(Once):
    def make(self, k):
        self.x = hyper(np.random.rand())


@fused
class PythonNumberInConstructor(Once):
    def make(self, k):
        self.x = random.random()


@fused
class SharedInConstructor(Once):
    def make(self, k):
        self.x = shared(torch.rand(()))


@fused
class UnseededInConstructor(Once):
    def make(self, k):
        self.x = state(np.random.default_rng().random())


@fused
class StreamInConstructor(Once):
    def make(self, k):
        self.x = state(Stream().uniform()[0])


@fused
class LayerInConstructor(Once):
    def make(self, k):
        self.x = state(nn.Linear(1, 1).weight.detach().sum())


@fused
class StreamInInitialise(Once):
    def make(self, k):
        self.x = state(0.0)
        self.random = Stream()

    def initialise(self):
        self.x.copy_(self.random.normal())


@fused
class TorchInInitialise(Once):
    def make(self, k):
        self.x = state(0.0)

    def initialise(self):
        self.x.normal_()


@fused
class NumpyInInitialise(Once):
    def make(self, k):
        self.x = state(0.0)

    def initialise(self):
        self.x.fill_(np.random.rand())


@fused
class NoisyBuild(Rule):
    def make(self, k):
        self.w = weights(torch.randn(()))

    def update(self, transition):
        self.w += 0.01 * self.h
        return self.w
