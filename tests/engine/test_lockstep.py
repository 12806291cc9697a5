"""The GPU's eager engine. It runs on the CPU for its results, and on meta tensors for its manners."""

import contextlib
from types import SimpleNamespace
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
from harness import EXPERIMENTS, small_run
from support import assert_same_state

import dopatorch
from dopatorch.core import populate, select, state
from dopatorch.core.population import moved
from dopatorch.engine import lockstep, pace
from dopatorch.engine.eager import Eager
from dopatorch.engine.program import Phase, Program
from dopatorch.training.history import History

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_function_stays_on_the_device_and_never_waits_for_it(name, monkeypatch):
    """A meta tensor has no values to read, and does not combine with one on the CPU."""
    monkeypatch.setattr(lockstep, "unrolled", lambda times, body, limit: body(times * 0 + limit))
    run = small_run(name)
    with run.environment():
        for cohort in run.cohorts:
            on_meta = moved(select(cohort, [0, 1]), "meta")
            for phase in (Phase.BEGIN, Phase.STEP, Phase.END):
                row = lockstep.Lockstep(on_meta).masked(
                    phase, torch.zeros(1, dtype=torch.long, device="meta")
                )
                assert all(column.is_meta for column in row.values())


@pytest.mark.parametrize(
    "name", [x if x in ("cliff", "rat") else pytest.param(x, marks=pytest.mark.slow) for x in EXPERIMENTS]
)
def test_masked_steps_learn_what_eager_ones_do(name):
    run = small_run(name)
    eager, masked = (select(run.cohorts[0], [0, 1]) for _ in range(2))
    histories = History(2, 2), History(2, 2)
    with run.environment():
        for population, engine, history in zip((eager, masked), (Eager, lockstep.Lockstep), histories):
            population.max_steps.clamp_(max=torch.tensor([11, 19]))
            population.watched[1] = True
            population.run_until(2)
            engine(population).advance(64, history)
    assert (masked.phase == Phase.STOPPED).all()
    assert_same_state(eager, masked)
    torch.testing.assert_close(histories[0].state_dict(), histories[1].state_dict(), equal_nan=True)


class Clock:
    now = 0.0

    @classmethod
    def perf_counter(cls):
        return cls.now


class Counting(Program):
    """Episodes of `length` steps. On the clock, a step takes 1 ms and an end 100 ms, for any population."""

    def __init__(self):
        super().__init__()
        self.length = state(1)
        self.t = state(0)
        self.left = state(3)
        self.ends = 0

    def begin_episode(self):
        self.t.zero_()
        self.phase.fill_(Phase.STEP)

    def step(self):
        Clock.now += 0.001
        self.t += 1
        self.phase.copy_(Phase.STEP + (self.t >= self.length))
        return {}

    def end_episode(self):
        Clock.now += 0.1
        self.ends += 1
        self.left -= 1
        self.phase.copy_(torch.where(self.left > 0, Phase.BEGIN, Phase.STOPPED))
        return {}


def test_chunks_are_sized_by_time_and_ends_are_served_together(monkeypatch):
    monkeypatch.setattr(Clock, "now", 0.0)
    monkeypatch.setattr(lockstep, "time", Clock)
    monkeypatch.setattr(pace, "time", Clock)
    program = populate(Counting(), range(1000))
    program.length.copy_(20 + torch.arange(1000) % 40)
    program.length[0] = 400  # one straggler
    paced = pace.Paced(lockstep.Lockstep(program))
    chunks = []
    while (program.phase != Phase.STOPPED).any():
        start = Clock.now
        paced.advance(None)
        chunks.append(Clock.now - start)
    assert (program.left == 0).all()
    assert max(chunks) < 4 * pace.CHUNK_SECONDS
    assert program.ends < 20  # episodes end at about a hundred different steps
    assert Clock.now < 3.5  # the straggler alone needs 1.5 s


def test_a_failed_capture_leaves_the_stream_as_it_was(monkeypatch, caplog):
    """torch's `graph` stays on its own stream if ending the capture raises."""
    usual = Mock()
    current = [usual]

    @contextlib.contextmanager
    def stream(new):
        before = current[0]
        current[0] = new
        try:
            yield
        finally:
            current[0] = before

    @contextlib.contextmanager
    def graph(_, stream):
        current[0] = stream
        yield
        raise RuntimeError("operation not permitted when stream is capturing")

    cuda = SimpleNamespace(
        CUDAGraph=Mock, Stream=Mock, stream=stream, graph=graph, current_stream=lambda: current[0]
    )
    monkeypatch.setattr(lockstep, "torch", SimpleNamespace(cuda=cuda))
    assert lockstep._captured(dict) is dict
    assert current == [usual]
    usual.wait_stream.assert_called_once()
    assert "without a CUDA graph: operation not permitted" in caplog.text


@needs_gpu
@pytest.mark.parametrize("name", ["cliff", "rat_mlp", "corridor"])
def test_the_gpu_learns_what_the_cpu_does(name, caplog):
    settings = ("seeds=2", "episodes=2", "max_steps=30", "dtype=float64", "engine=eager")
    on_cpu, on_gpu = (dopatorch.experiment(name, *settings, f"device={x}").episodes for x in ("cpu", "cuda"))
    pd.testing.assert_frame_equal(on_cpu, on_gpu)
    assert "without a CUDA graph" not in caplog.text
