"""The GPU's engine. Without a GPU it runs on the CPU for its results, and on meta tensors for its manners."""

import pandas as pd
import pytest
import torch
from harness import EXPERIMENTS, small_run
from support import assert_same_state

import dopatorch
from dopatorch.core import select
from dopatorch.engine import lockstep
from dopatorch.engine.eager import Eager
from dopatorch.engine.program import Phase
from dopatorch.training.history import History

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_window_stays_on_the_device_and_never_waits_for_it(name, monkeypatch):
    """A meta tensor has no values to read, and does not combine with one on the CPU."""
    monkeypatch.setattr(lockstep, "WINDOW", 1)
    monkeypatch.setattr(lockstep, "_unrolled", lambda times, body, limit: body(times * 0 + limit))
    run = small_run(name)
    with run.environment():
        for cohort in run.cohorts:
            on_meta = select(cohort, [0, 1]).to("meta")
            episodes, _ = lockstep.Lockstep(on_meta).window(torch.zeros(1, dtype=torch.long, device="meta"))
            assert all(column.is_meta for column in episodes.values())


@pytest.mark.parametrize(
    "name", [x if x in ("cliff", "rat") else pytest.param(x, marks=pytest.mark.slow) for x in EXPERIMENTS]
)
def test_masked_windows_learn_what_eager_steps_do(name):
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


@needs_gpu
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_gpu_learns_what_the_cpu_does(name, caplog):
    small_run(name)
    on_cpu, on_gpu = (
        dopatorch.experiment(name, "seeds=2", "episodes=2", "dtype=float64", f"device={device}").episodes
        for device in ("cpu", "cuda")
    )
    pd.testing.assert_frame_equal(on_cpu, on_gpu)
    assert "without a CUDA graph" not in caplog.text
