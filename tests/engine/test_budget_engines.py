"""A budget of steps and greedy episodes give the plain kernel's bits in lanes and on the GPU's path."""

import card
import pytest
import torch

import dopatorch
from dopatorch.agents import Sarsa
from dopatorch.engine.fused.runner import Fused
from dopatorch.envs import Cliff

SETTINGS = {
    "seeds": 40,
    "total_steps": 301,
    "max_steps": 40,
    "threads": 1,
    "evaluation": {"every": 3, "episodes": 2},
    "record": {"means": ["delta"]},
}


def assert_same_results(ours, theirs):
    assert list(ours.learners.steps) == [301] * 40
    assert ours.episodes.equals(theirs.episodes)
    assert ours.evaluations.equals(theirs.evaluations)
    weights = (each.populations()[0].agent.value.weight for each in (ours, theirs))
    assert torch.equal(*weights)


@pytest.mark.slow
def test_in_lanes(monkeypatch):
    monkeypatch.setattr(Fused, "tune", lambda *_: None)
    plain = dopatorch.train(Sarsa(), Cliff(), **SETTINGS)
    monkeypatch.setattr(Fused, "tune", lambda engine, *_: engine.widen())
    wide = dopatorch.train(Sarsa(), Cliff(), **SETTINGS)
    assert wide.run.engines[0].in_lanes
    assert_same_results(wide, plain)


@pytest.mark.slow
def test_on_the_gpu(monkeypatch):
    plain = dopatorch.train(Sarsa(), Cliff(), **SETTINGS)
    if not torch.cuda.is_available():
        card.install(monkeypatch)
    assert_same_results(dopatorch.train(Sarsa(), Cliff(), device="cuda", **SETTINGS), plain)
