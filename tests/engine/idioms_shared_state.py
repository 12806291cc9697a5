"""Idioms that write what all learners share, or mix learners. Tests reload this module for each run."""

import contextvars
import functools
import io
import itertools
import logging
import math
import os
import queue
import random
import sys
import tempfile
import threading
import types
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from idioms_base import LATE, Rule, Toy, alone, eager, fused, refused, unsweepable

from dopatorch.core import Part, shared, state

STEPS = 0
GAIN = 0.0
LOG = []
TABLE = {"n": 0}
ARRAY = np.zeros(1)
TENSOR = torch.zeros(1)
TICKETS = itertools.count()
CONFIG = types.ModuleType("config")
CONFIG.n = 0
VARIABLE = contextvars.ContextVar("variable", default=0)
LOCAL = threading.local()
TEXT = io.StringIO()
MADE = []
GENERATOR = np.random.default_rng(0)
PYTHON_GENERATOR = random.Random(0)
SCHEDULE = (n for n in range(999))
QUEUE = queue.SimpleQueue()
FRAME = pd.DataFrame({"n": [0.0]})
PART = Part()
PART.x = state(0.0)
vars(math).pop("idiom", None)
os.environ["DOPATORCH_IDIOM"] = "0"
logging.getLogger("idiom").setLevel(1)
FOLDER = tempfile.TemporaryDirectory()


class Clock:
    n = 0


class Counting(type):
    calls = 0

    def __call__(cls):
        Counting.calls += 1
        return Counting.calls


class Ticket(metaclass=Counting):
    pass


def remembering(seen=[]):  # noqa: B006
    seen.append(1)
    return len(seen)


def numbered():
    numbered.calls = getattr(numbered, "calls", 0) + 1
    return numbered.calls


def counted(method):
    calls = 0

    @functools.wraps(method)
    def wrapper(self):
        nonlocal calls
        calls += 1
        return method(self) * calls

    return wrapper


@functools.cache
def storage():
    return []


@alone
class GlobalCounter(Toy):
    def pay(self):
        global STEPS
        STEPS += 1
        return self.h * (STEPS > LATE)


@alone
class GlobalsDict(Toy):
    def pay(self):
        globals()["STEPS"] += 1
        return self.h * STEPS


@alone
class GlobalThroughExec(Toy):
    def pay(self):
        exec("STEPS += 1", globals())
        return self.h * STEPS


@alone
class GlobalThroughSysModules(Toy):
    def pay(self):
        sys.modules[__name__].STEPS += 1
        return self.h * STEPS


@alone
class GlobalWrittenLate(Toy):
    def pay(self):
        global STEPS
        if self.age > LATE:
            STEPS += 1
        return self.h * STEPS


@alone
class GlobalListWrittenLate(Toy):
    def pay(self):
        if self.age > LATE:
            LOG.append(1)
        return self.h * len(LOG)


@alone
class GlobalThatReturns(Toy):
    def pay(self):
        global STEPS
        STEPS += 1
        return self.h * STEPS

    def end_episode(self):
        global STEPS
        STEPS = 0
        return {}


@alone
class GlobalList(Toy):
    def pay(self):
        LOG.append(1)
        return self.h * len(LOG)


@alone
class GlobalHeldBySelf(Toy):
    def make(self, k):
        self.log = LOG

    def pay(self):
        self.log.append(1)
        return self.h * len(LOG)


@alone
class GlobalDict(Toy):
    def pay(self):
        TABLE.update(n=TABLE["n"] + 1)
        return self.h * TABLE["n"]


@alone
class GlobalArray(Toy):
    def pay(self):
        ARRAY[0] += 1
        return self.h * ARRAY[0]


@alone
class GlobalTensor(Toy):
    def pay(self):
        TENSOR.add_(1)
        return self.h * TENSOR


@alone
class GlobalIterator(Toy):
    def pay(self):
        return self.h * next(TICKETS)


@alone
class GlobalTextStream(Toy):
    def pay(self):
        print(1, file=TEXT)
        return self.h * TEXT.tell()


@alone
class ModuleAttribute(Toy):
    def pay(self):
        CONFIG.n += 1
        return self.h * (CONFIG.n > LATE)


@alone
class HelperClass(Toy):
    def pay(self):
        Clock.n += 1
        return self.h * (Clock.n > LATE)


@alone
class OwnClassAttribute(Toy):
    n = 0

    def pay(self):
        type(self).n += 1
        return self.h * self.n


@alone
class ClassList(Toy):
    seen = []

    def pay(self):
        self.seen.append(1)
        return self.h * len(self.seen)


@alone
class Metaclass(Toy):
    def pay(self):
        return self.h * Ticket()


@alone
class DefaultArgument(Toy):
    def pay(self):
        return self.h * remembering()


@alone
class FunctionAttribute(Toy):
    def pay(self):
        return self.h * numbered()


@alone
class CountingDecorator(Toy):
    @counted
    def pay(self):
        return self.h


@alone
class CachedSingleton(Toy):
    def pay(self):
        storage().append(1)
        return self.h * len(storage())


@alone
class ContextVariable(Toy):
    def pay(self):
        VARIABLE.set(VARIABLE.get() + 1)
        return self.h * VARIABLE.get()


@alone
class ThreadLocal(Toy):
    def pay(self):
        LOCAL.n = getattr(LOCAL, "n", 0) + 1
        return self.h * LOCAL.n


@alone
class Environment(Toy):
    def pay(self):
        n = int(os.environ["DOPATORCH_IDIOM"]) + 1
        os.environ["DOPATORCH_IDIOM"] = str(n)
        return self.h * n


@alone
class LibraryState(Toy):
    def pay(self):
        logger = logging.getLogger("idiom")
        logger.setLevel(logger.level + 1)
        return self.h * logger.level


@alone
class File(Toy):
    def pay(self):
        with open(Path(FOLDER.name, "steps"), "a") as file:
            file.write("x")
            return self.h * file.tell()


@unsweepable
class ConstructorSetsGlobal(Toy):
    def make(self, k):
        global GAIN
        GAIN = k

    def pay(self):
        return GAIN * self.t


@unsweepable
class ConstructorSetsClass(Toy):
    def make(self, k):
        Clock.n = k

    def pay(self):
        return Clock.n * self.t


@unsweepable
class ConstructorSetsDict(Toy):
    def make(self, k):
        TABLE["n"] = k

    def pay(self):
        return TABLE["n"] * self.t


@unsweepable
class ConstructorSetsArray(Toy):
    def make(self, k):
        ARRAY[:] = k

    def pay(self):
        return ARRAY[0] * self.t


@unsweepable
class ConstructorSetsEnvironment(Toy):
    def make(self, k):
        os.environ["DOPATORCH_IDIOM"] = str(k)

    def pay(self):
        return float(os.environ["DOPATORCH_IDIOM"]) * self.t


@unsweepable
class ConstructorSetsContext(Toy):
    def make(self, k):
        VARIABLE.set(k)

    def pay(self):
        return VARIABLE.get() * self.t


@unsweepable
class ConstructorSetsCachedSingleton(Toy):
    def make(self, k):
        storage()[:] = [k]

    def pay(self):
        return storage()[0] * self.t


@unsweepable
class ConstructorWritesFile(Toy):
    def make(self, k):
        Path(FOLDER.name, "gain").write_text(str(k))

    def pay(self):
        return float(Path(FOLDER.name, "gain").read_text()) * self.t


@alone
class ConstructorRegistersSelf(Toy):
    def make(self, k):
        MADE.append(self)

    def pay(self):
        return MADE[-1].age * self.h


@refused
class ConstructorNumbersInstances(Toy):
    def make(self, k):
        self.number = next(TICKETS)

    def pay(self):
        return self.number + self.h


@unsweepable
class BuildSetsGlobal(Rule):
    def make(self, k):
        global GAIN
        GAIN = k

    def update(self, transition):
        return GAIN * transition.reward


@refused
class InitialiseCountsGlobally(Toy):
    def initialise(self):
        LOG.append(1)

    def pay(self):
        return self.h * len(LOG)


@eager
class WrittenSharedTable(Toy):
    def make(self, k):
        self.table = shared(torch.zeros(2))

    def pay(self):
        self.table.add_(1)
        return self.table[0] * self.h


@alone
class GlobalInOnEpisode(Toy):
    def on_episode(self, episode):
        Clock.n += 1

    def pay(self):
        return self.h * Clock.n


@alone
class GlobalAfterUnfusedOperator(Toy):
    def pay(self):
        x = torch.special.i0(self.h)
        Clock.n += 1
        return x * Clock.n


@alone
class GlobalByComputedName(Toy):
    def pay(self):
        name = "".join(["L", "OG"])
        globals()[name].append(1)
        return self.h * len(globals()[name])


@alone
class GlobalOfImportInStep(Toy):
    def pay(self):
        from idioms_shared_state import LOG as log

        log.append(1)
        return self.h * len(log)


@alone
class GlobalSameLength(Toy):
    def pay(self):
        TABLE["n"] = float(self.h) + TABLE["n"] / 2
        return TABLE["n"]


@alone
class LibraryAttribute(Toy):
    def pay(self):
        math.idiom = getattr(math, "idiom", 0) + 1
        return self.h * math.idiom


@alone
class SharedGenerator(Toy):
    def pay(self):
        return self.h * GENERATOR.random()


@alone
class SharedPythonGenerator(Toy):
    def pay(self):
        return self.h * PYTHON_GENERATOR.random()


@alone
class SharedPythonIterator(Toy):
    def pay(self):
        return self.h * next(SCHEDULE)


@alone
class SharedQueue(Toy):
    def pay(self):
        QUEUE.put(1)
        return self.h * QUEUE.qsize()


@alone
class SharedFrame(Toy):
    def pay(self):
        FRAME.iat[0, 0] += 1
        return self.h * FRAME.iat[0, 0]


@alone
class SharedPart(Toy):
    def pay(self):
        PART.x += 1
        return self.h * PART.x


@refused
class MeanOverLearners(Toy):
    def pay(self):
        return (self.age * self.h).mean()


@refused
class FirstLearner(Toy):
    def pay(self):
        return self.age * self.h[0]


@refused
class CumulativeOverLearners(Toy):
    def pay(self):
        return self.h.cumsum(0)


@refused
class RolledLearners(Toy):
    def pay(self):
        return (self.h * self.age).roll(1)


@refused
class MaximumLate(Toy):
    def pay(self):
        return torch.where(self.age > LATE, self.h.max(), self.h)


@fused
class MixedInInitialise(Toy):
    def make(self, k):
        self.x = state(0.0)

    def initialise(self):
        self.x += self.h.sum()

    def pay(self):
        return self.x
