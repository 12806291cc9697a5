"""A run moves between a GPU and the CPU. Without a card, the stand-in plays one."""

import signal
from pathlib import Path

import card
import pandas as pd
import pytest
import torch
from harness import EXPERIMENTS
from support import assert_same_state

import dopatorch
from dopatorch.core.population import moved
from dopatorch.engine.gpu.runner import FusedOnGpu
from dopatorch.experiments import launch
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve
from dopatorch.training.run import Run

RUN = ("experiment=cliff", "seeds=3", "max_steps=40", "+grid.agent.lam=[0,0.5]", "record.seeds=2")


@pytest.fixture
def gpu(monkeypatch):
    """Gives the list of chunks that the GPU has run."""
    if not torch.cuda.is_available():
        card.install(monkeypatch)
    chunks = []
    advance = FusedOnGpu.advance
    monkeypatch.setattr(FusedOnGpu, "advance", lambda *args: chunks.append(args[1]) or advance(*args))
    return chunks


def take_the_gpu_away(monkeypatch):
    monkeypatch.setattr(launch, "_has_gpu", lambda: False)
    monkeypatch.setattr("dopatorch.training.run.on_card", None)


def succeed(command, *arguments):
    status, _, errors = command(*arguments)
    assert not status, errors


def assert_same_tables(ours, theirs):
    for name in ("episodes", "learners", "trace"):
        frames = (pd.read_parquet(Path(each) / f"{name}.parquet") for each in (ours, theirs))
        pd.testing.assert_frame_equal(*frames, check_exact=True)


def test_a_run_goes_from_the_cpu_to_a_gpu_and_back_in_the_middle_of_an_episode(command, gpu, monkeypatch):
    succeed(command, *RUN, "figures=[]", "episodes=9", "hydra.run.dir=whole")
    succeed(command, *RUN, "figures=[]", "episodes=3", "hydra.run.dir=moving")
    advance = Run.advance

    def chunk(run):
        advance(run, 27)
        if len(gpu) == 5:
            assert all(cohort.t.any() for cohort in run.cohorts)
            signal.raise_signal(signal.SIGTERM)  # a shell has its background jobs ignore SIGINT

    with monkeypatch.context() as patch:
        patch.setattr(Run, "advance", chunk)
        status, *_ = command("resume=moving", "episodes=9", "device=cuda")
    assert status == 143
    take_the_gpu_away(monkeypatch)
    succeed(command, "resume=moving")
    assert len(gpu) == 5
    assert_same_tables("moving", "whole")


def test_a_gpus_run_is_opened_and_reported_without_one(command, gpu, monkeypatch):
    made_on = []
    populations = Run._populations
    monkeypatch.setattr(Run, "_populations", lambda *args: made_on.append(args[1]) or populations(*args))
    succeed(
        command,
        "experiment=cliff",
        "seeds=3",
        "episodes=4",
        "max_steps=40",
        "device=cuda",
        "hydra.run.dir=run",
    )
    assert gpu
    assert made_on == ["cuda"]
    take_the_gpu_away(monkeypatch)
    Path("run/report.html").unlink()
    succeed(command, "report", "run")
    assert Path("run/report.html").exists()
    stored = dopatorch.load("run")
    here = dopatorch.experiment("cliff", "seeds=3", "episodes=4", "max_steps=40")
    assert stored.learner(2).agent.value.weight.equal(here.learner(2).agent.value.weight)
    pd.testing.assert_frame_equal(stored.steps(2, [1]), here.steps(2, [1]), check_exact=True)


MADE_THERE = {
    "rat": [],
    "water_maze": ["features.layout=even", "features.spread=0.3", "dtype=float64"],
    "rat_mlp": [],
}


def assert_made_as_on_the_cpu(name, *overrides):
    settings = (f"experiment={name}", "seeds=5", *overrides)
    there, here = (assemble(resolve(composer("config"), [*settings, f"device={x}"])) for x in ("cuda", "cpu"))
    made = there._populations("cuda")
    for ours, theirs in zip(made, here.cohorts, strict=True):
        assert_same_state(moved(ours, "cpu"), theirs, rtol=0, atol=0)
    return made


@pytest.mark.parametrize("name", MADE_THERE)
def test_learners_are_made_on_the_gpu_with_the_cpus_bits(name, gpu):
    made = assert_made_as_on_the_cpu(name, *MADE_THERE[name])
    assert not any(cohort.phase.is_cpu for cohort in made)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_starts_as_on_the_cpu(name, gpu):
    assert assert_made_as_on_the_cpu(name)


def test_gymnasiums_environments_stay_on_the_cpu(gpu):
    asked, usual = (
        dopatorch.experiment("frozen_lake", "seeds=2", "episodes=3", f"device={x}") for x in ("cuda", "cpu")
    )
    pd.testing.assert_frame_equal(asked.episodes, usual.episodes, check_exact=True)
    assert asked.summary["engine"] == "fused"
    assert not gpu


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rat", "schultz", "corridor", "baird", "nac_sensitivity"])
def test_measures_and_figures_take_a_gpus_learners(name, command, gpu):
    for device in ("cpu", "cuda"):
        settings = (f"experiment={name}", "seeds=2", "episodes=4", f"device={device}")
        succeed(command, *settings, f"hydra.run.dir={device}")
    assert gpu
    assert_same_tables("cuda", "cpu")
