"""The discovery of agency, and bonuses for novelty."""

import numpy as np
import pytest
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import ActorCritic, QLearning, Sarsa
from dopatorch.agents.agency import Agency
from dopatorch.agents.novelty import Novelty
from dopatorch.agents.pavlovian import NeuronalTD
from dopatorch.envs import Arena, Cliff
from dopatorch.envs.conditioning import Conditioning
from dopatorch.envs.light import LightBox
from dopatorch.envs.maze import Maze
from dopatorch.errors import SettingError

EXACT = {"engine": "fused", "dtype": "float64", "threads": 1, "record": {"seeds": 1}}
ROOM = Maze(text=["S..", "..G"], step_reward=0, goal_reward=1)


def test_agency_and_its_controls():
    table = dopatorch.experiment("agency", "seeds=2000", "engine=fused", "threads=1").learners
    means = table.groupby("condition", sort=False)[["early_presses", "final_presses", "contingency"]].mean()
    expected = [[0.98, 0.25, 1], [0.25, 0.25, 0], [1, 1, 0], [0.25, 0.25, 0.99]]
    np.testing.assert_allclose(means, expected, atol=0.02)


@pytest.mark.slow
def test_a_yoked_learner_sees_as_many_lights_as_a_contingent_one():
    own, yoked = (
        dopatorch.train(Agency(), env, seeds=500, episodes=30, engine="fused").table("lights").mean(0)
        for env in (LightBox(), LightBox(partner=Agency()))
    )
    assert np.ptp(own) > 0.5
    np.testing.assert_allclose(yoked, own, atol=0.05)


def test_agency_needs_a_light():
    with pytest.raises(SettingError, match="Agency needs a light"):
        dopatorch.train(Agency(), Cliff())


def test_the_bonus_fades_with_each_visit_and_stays_out_of_the_return():
    results = dopatorch.train(Novelty(Sarsa(alpha=0), bonus=2, decay=0.9), ROOM, episodes=5, **EXACT)
    trace = results.trace
    np.testing.assert_allclose(trace.bonus, 2 * 0.9 ** trace.groupby("next_state").cumcount(), 1e-12)
    np.testing.assert_allclose(trace.delta, trace.reward + trace.bonus, 1e-12)
    assert (results.episodes["return"] == 1).all()


def test_shaping_sums_to_the_same_along_every_path():
    agent = Novelty(Sarsa(gamma=0.9), bonus=2, decay=0.8, kind="shaping")
    trace = dopatorch.train(agent, ROOM, episodes=8, **EXACT).trace
    sums = (trace.bonus * 0.9**trace.step).groupby(trace.episode).sum()
    returns_to_start = (trace.next_state == trace.state[0]).groupby(trace.episode).sum()
    np.testing.assert_allclose(sums, -2 * 0.8 ** returns_to_start.cumsum().shift(fill_value=0), 1e-9)


def test_shaping_gives_a_new_cue_a_burst_and_then_a_dip():
    agent = Novelty(NeuronalTD(alpha=0, gamma=1), bonus=1, kind="shaping")
    trace = dopatorch.train(agent, Conditioning("2 A-", steps=4, cue_at=1, interval=2), **EXACT).trace
    assert trace.delta.tolist() == [0, 1, -1, 0, 0, 0.5, -0.5, 0]


@pytest.mark.slow
def test_a_lasting_bonus_distorts_the_policy_and_shaping_does_not():
    agent, grid = Novelty(QLearning(alpha=0.5), bonus=1, decay=1), {"agent.kind": ["novelty", "shaping"]}
    results = dopatorch.train(agent, ROOM, grid=grid, seeds=20, max_steps=100, engine="fused")
    novelty, shaping = results.by_point(results.table("steps"))[..., -20:].mean((1, 2))
    assert novelty > 50
    assert shaping < 4  # the shortest path has 3 steps


def test_without_a_bonus_the_learner_learns_as_if_alone():
    alone, wrapped = (
        dopatorch.train(agent, Conditioning("20 A+"), **EXACT).trace.delta
        for agent in (NeuronalTD(), Novelty(NeuronalTD(), bonus=0))
    )
    assert alone.equals(wrapped)


def test_the_command_reaches_the_learner_and_its_policy():
    overrides = [
        "agent=novelty",
        "agent@agent.learner=sarsa",
        "agent.learner.alpha=0.25",
        "seeds=1",
        "episodes=1",
    ]
    results = dopatorch.experiment(
        "cliff", *overrides, "+grid.policy.epsilon=[0.5,0.75]", "engine=eager", "max_steps=2"
    )
    learner = results.learner(1).agent.learner
    assert (type(learner), float(learner.alpha), float(learner.policy.epsilon)) == (Sarsa, 0.25, 0.75)


@pytest.mark.parametrize(
    ("agent", "env"),
    [(Agency(), LightBox(3, 0.8, Agency())), (Novelty(ActorCritic(), kind="shaping"), Arena())],
)
def test_fused_equals_eager(agent, env):
    assert_fused_equals_eager(agent, env)
