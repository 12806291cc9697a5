"""Checks that many tests share."""

from pathlib import Path

import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from dopatorch.core import populate, select
from dopatorch.core.part import learner_tensors
from dopatorch.core.population import precision
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.eager import Eager
from dopatorch.engine.program import Phase
from dopatorch.training.simulation import Simulation


def assert_same_state(a, b, **tolerance):
    torch.testing.assert_close(learner_tensors(a), learner_tensors(b), equal_nan=True, **tolerance)


def assert_engines_agree(fused, steps=30):
    """From the same state, each fused step must do what an eager one does. Changes the population."""
    fused.run_until(10**6)
    eager = select(fused, range(len(fused.phase)))
    engine = choose_engine(fused, "fused")
    tolerance = 1e-4 if torch.get_default_dtype() == torch.float32 else 1e-9
    for _ in range(steps):
        assert (fused.phase != Phase.STOPPED).any()
        engine.advance(1)
        Eager(eager).advance(1)
        assert_same_state(fused, eager, rtol=tolerance, atol=tolerance)
        for ours, theirs in zip(learner_tensors(eager).values(), learner_tensors(fused).values()):
            ours.copy_(theirs)


def assert_fused_equals_eager(agent, env, steps=30, max_steps=12, dtype=torch.float64):
    """Short episodes, so that all three functions run."""
    with precision(dtype):
        assert_engines_agree(
            populate(Simulation(agent.replace(), env.replace(), max_steps), [0, 1, 2]), steps
        )


def events(directory):
    """(folder, tag, step, value) for everything that TensorBoard would read from a run."""
    root, found = Path(directory) / "tensorboard", []
    for path in sorted(root.rglob("events.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            found += [(str(path.parent.relative_to(root)), x.tag, event.step, x) for x in event.summary.value]
    return sorted(found, key=lambda each: each[:3])
