"""A learner's results depend on its seed and settings alone."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch
from harness import EXPERIMENTS, small_run
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_fused_equals_eager, assert_same_state

import dopatorch
from dopatorch.agents import ActorCritic, QLearning, Sarsa
from dopatorch.core.population import reseed, select
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused import native, runner
from dopatorch.envs import Arena, Cliff
from dopatorch.nn import EpsilonGreedy, Gibbs, Linear, OneHot, PlaceCells, Schedule, Straightening
from dopatorch.training.history import History
from dopatorch.training.recipe import recipe
from dopatorch.training.run import Run
from dopatorch.training.source import Trained


def rat(kind=Sarsa, features=None, **changes):
    usual = {"alpha": 0.7, "gamma": 0.7, "update": "toward_target"}
    value = Linear(initial=0.0, normalise=True)
    return kind(features or PlaceCells(), Straightening(mixing=0.2), value, **usual | changes)


PAIRS = {
    "sarsa": (Sarsa(), Cliff()),
    "q-learning": (QLearning(policy=EpsilonGreedy(0.5, Schedule("exponential", 0.1, 2))), Cliff()),
    "gibbs": (Sarsa(policy=Gibbs(3.0), lam=0.8, trace="replacing"), Cliff()),
    "actor-critic": (ActorCritic(lam=0.5), Cliff()),
    "rat": (rat(), Arena(start=(75, 112))),
    "remedies": (rat(QLearning, decay=0.99, path_limit=5), Arena(start=(75, 112))),
    "rates": (Sarsa(PlaceCells(40, 20, spread=0.5, output="rates"), lam=0.5), Arena(start=(75, 112))),
    "table": (rat(features=OneHot(side=6)), Arena(start=(75, 112))),
}


@pytest.mark.parametrize(("agent", "env"), PAIRS.values(), ids=PAIRS)
def test_fused_equals_eager_step_by_step(agent, env):
    assert_fused_equals_eager(agent, env)


def test_whole_runs_agree_between_the_engines():
    options = {
        "seeds": 3,
        "episodes": 4,
        "max_steps": 60,
        "record": {"seeds": 2},
        "grid": {"agent.alpha": [0.1, 1]},
    }
    fused, eager = (dopatorch.train(QLearning(), Cliff(), engine=x, **options) for x in ("fused", "eager"))
    pd.testing.assert_frame_equal(fused.episodes, eager.episodes, check_exact=True)
    pd.testing.assert_frame_equal(fused.trace, eager.trace, check_exact=True)


def test_rat_17_alone_is_rat_17_of_100():
    crowd = dopatorch.experiment("rat", "episodes=40", "threads=2", "engine=fused")
    alone = dopatorch.experiment(
        "rat", "episodes=40", "seed=17", "seeds=1", "threads=1", "record.episodes=all"
    )
    ours = crowd.episodes[crowd.episodes.seed == 17].reset_index(drop=True)
    pd.testing.assert_frame_equal(ours.drop(columns="learner"), alone.episodes.drop(columns="learner"))
    assert crowd.learner(17).agent.value.weight.equal(alone.learner(0).agent.value.weight)
    assert crowd.learner(17).agent.value.weight.any()
    assert not crowd.learner(18).agent.value.weight.equal(crowd.learner(17).agent.value.weight)


@settings(max_examples=6)
@given(chunk=st.integers(1, 500), threads=st.integers(1, 3))
def test_chunks_and_threads_make_no_difference(chunk, threads):
    options = {"seeds": 5, "episodes": 6, "max_steps": 150, "record": {"seeds": 1, "episodes": [1, 2, -1]}}
    run = Run.checked(recipe(Sarsa(lam=0.5), Cliff(), 150), threads=threads, **options)
    while not run.finished:
        run.advance(chunk)
    whole = dopatorch.train(Sarsa(lam=0.5), Cliff(), threads=1, **options)
    assert_same_state(run.cohorts[0], whole.run.cohorts[0], rtol=0, atol=0)
    pd.testing.assert_frame_equal(Trained(run).trace, whole.trace, check_exact=True)
    assert set(whole.trace.episode) == {1, 2, 5}


def test_a_grid_point_equals_the_same_settings_alone():
    grid = {"agent.alpha": [0.2, 0.6], "policy.epsilon": [0.0, 0.3], "agent.lam": [0.0, 0.5]}
    swept = dopatorch.train(Sarsa(), Cliff(), seeds=2, episodes=10, grid=grid)
    alone = dopatorch.train(
        Sarsa(policy=EpsilonGreedy(0.3), alpha=0.6, lam=0.5), Cliff(), seeds=2, episodes=10
    )
    chosen = swept.episodes.query("`agent.alpha` == 0.6 and `policy.epsilon` == 0.3 and `agent.lam` == 0.5")
    assert chosen["return"].tolist() == alone.episodes["return"].tolist()
    assert len(swept.run.cohorts) == 2  # with traces and without


QUICK = {"cliff": 32, "rat": 8, "neural_sarsa": 16, "learnt_representation": 8}


@pytest.mark.parametrize(
    ("name", "lanes"),
    [
        pytest.param(name, QUICK.get(name, 8 << k % 3), marks=() if name in QUICK else pytest.mark.slow)
        for k, name in enumerate(EXPERIMENTS)
    ],
)
def test_a_learner_is_the_same_alone_in_a_lane_and_watched(name, lanes):
    run = small_run(name, "float32")
    count = 2 * lanes + 3
    for cohort in run.cohorts:
        learners = torch.arange(count) % len(cohort.phase)
        plain, wide, watched = populations = [select(cohort, learners) for _ in range(3)]
        histories = [History(count, 1000) for _ in populations]
        with run.environment():
            recording = choose_engine(plain, "fused").recording
            for population, history in zip(populations, histories):
                reseed(population, torch.arange(count))
                population.learner.copy_(torch.arange(count))
                population.max_steps.clamp_(max=60)
                population.run_until(1000)
                population.episodes[::5] = 2  # some stop early
                population.watched.fill_(population is watched)
                engine = runner.Fused(population, recording)
                if population is wide:
                    engine.lanes = lanes
                    engine.widen()
                    assert engine.in_lanes
                engine.advance(400, history)
        watched.watched.zero_()
        for other, history in zip((wide, watched), histories[1:]):
            assert_same_state(plain, other, rtol=0, atol=0)
            torch.testing.assert_close(histories[0].tables, history.tables, rtol=0, atol=0, equal_nan=True)


def test_a_race_keeps_to_the_quicker_kernel():
    run = Run.checked(recipe(Sarsa(), Cliff()), seeds=16, episodes=10**5, threads=1)
    (engine,) = run.engines
    engine.widen()
    engine.program.watched.zero_()
    engine.program.run_until(10**5)
    kernels = dict(engine.kernels)

    def slowly(kind, *arguments):
        sum(range(10**7))
        return kernels[kind](*arguments)

    for slow in ("lanes", "plain"):
        engine.kernels = kernels | {slow: functools.partial(slowly, slow)}
        assert engine.race(200_000)
        assert engine.in_lanes == (slow == "plain")


def test_lanes_are_used_once_compiled_even_when_their_tape_fills(monkeypatch):
    monkeypatch.setattr(runner, "WORTH_COMPILING", 0)
    crowd = dopatorch.train(Sarsa(), Cliff(), seeds=40, episodes=6000, threads=1)
    assert "lanes" in crowd.run.engines[0].kernels
    alone = dopatorch.train(Sarsa(), Cliff(), seed=33, episodes=6000)
    assert crowd.table("return")[33].tolist() == alone.table("return")[0].tolist()


def test_more_rows_than_a_tape_holds():
    results = dopatorch.train(Sarsa(), Cliff(), seeds=2, episodes=70_000, max_steps=2, record={"seeds": 1})
    assert (results.episodes.steps == 2).all()
    assert results.trace.step.tolist() == [0, 1] * 70_000


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DOPATORCH_CACHE", str(tmp_path))
    return tmp_path


def test_new_values_compile_nothing_and_new_structure_does(cache):
    dopatorch.train(Sarsa(), Cliff(), episodes=1)
    (kernel,) = cache.iterdir()
    dopatorch.train(
        Sarsa(alpha=0.3), Cliff(), seeds=7, seed=3, episodes=2, max_steps=9, grid={"agent.gamma": [0.5, 1]}
    )
    assert list(cache.iterdir()) == [kernel]
    dopatorch.train(Sarsa(), Cliff(), episodes=1, dtype="float64")
    dopatorch.train(QLearning(), Cliff(), episodes=1)
    assert len(list(cache.iterdir())) == 3


def test_a_kernel_comes_from_disk_unless_it_is_damaged(cache, monkeypatch):
    def train():
        native._loaded.clear()
        return dopatorch.train(Sarsa(), Cliff(), episodes=3, engine="fused").episodes

    expected, compiled, source = train(), [], native.source
    monkeypatch.setattr(native, "source", lambda *args: compiled.append(1) or source(*args))
    assert train().equals(expected)
    assert not compiled
    (kernel,) = cache.iterdir()
    kernel.write_bytes(kernel.read_bytes()[:-100])
    assert train().equals(expected)
    assert compiled


def test_jobs_may_write_the_same_kernel_at_once(cache):
    from dopatorch.files import replacing

    def write(byte):
        with replacing(cache / "kernel") as draft:
            draft.write_bytes(bytes([byte]) * 100_000)
        return set((cache / "kernel").read_bytes())

    with ThreadPoolExecutor(4) as pool:
        assert all(len(seen) == 1 for seen in pool.map(write, range(40)))
    assert os.listdir(cache) == ["kernel"]


def test_an_unusable_cache_costs_only_time(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DOPATORCH_CACHE", str(tmp_path / "file" / "cache"))
    assert dopatorch.train(Sarsa(), Cliff(), episodes=1).summary["engine"] == "fused"
    assert "not cached" in caplog.text


def test_a_run_leaves_torch_as_it_found_it():
    dopatorch.train(Sarsa(), Cliff(), episodes=1, dtype="float64")
    assert torch.get_default_dtype() == torch.float32
    assert torch.is_grad_enabled()
