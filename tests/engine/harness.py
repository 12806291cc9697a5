"""Programs for the engines to run: the shipped experiments, and plain functions of tensors."""

import pytest
import torch
from support import assert_same_state

from dopatorch.core import populate, select, state
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.program import Program
from dopatorch.experiments import CONF
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve

EXPERIMENTS = sorted(path.stem for path in CONF.glob("experiment/*.yaml"))
LEARNERS = 3


def small_run(name, dtype="float64", *overrides):
    settings = [f"experiment={name}", "seeds=2", "episodes=2", f"dtype={dtype}", *overrides]
    run = assemble(resolve(composer("config"), settings))
    if any(getattr(part, "eager_only", None) for part in run.cohorts[0].modules()):
        pytest.skip("its environments live in Python")
    return run


class Apply(Program):
    """Each step stores what some functions make of the inputs."""

    def __init__(self, functions, inputs):
        super().__init__()
        self.functions, self.count = functions, len(inputs)
        for k, x in enumerate(inputs):
            setattr(self, f"in{k}", state(x[0]))
        for name, function in functions.items():
            setattr(self, f"out {name}", state(function(*(x[:1].clone() for x in inputs))[0]))

    def inputs(self):
        return [getattr(self, f"in{k}") for k in range(self.count)]

    def begin_episode(self):
        self.phase.fill_(1)

    def step(self):
        for name, function in self.functions.items():
            getattr(self, f"out {name}").copy_(function(*(x.clone() for x in self.inputs())))
        return {}

    def end_episode(self):
        return {}


def fuse(functions, *examples, lanes=False):
    program = populate(Apply(functions, examples), range(len(examples[0])))
    engine = choose_engine(program, "fused")

    crowd = select(program, list(range(LEARNERS)) * 11) if lanes else None
    if crowd:
        in_lanes = Fused(crowd, engine.recording)
        in_lanes.widen()
        assert "lanes" in in_lanes.kernels

    def run(*inputs):
        for held, x in zip(program.inputs(), inputs):
            held.copy_(x)
        engine.advance(1)
        if crowd:
            for held, x in zip(crowd.inputs(), inputs):
                held.copy_(torch.cat([x] * 11))
            in_lanes.advance(1)
            assert_same_state(select(crowd, range(LEARNERS)), program, rtol=0, atol=0)
        return {name: getattr(program, f"out {name}") for name in functions}

    return run
