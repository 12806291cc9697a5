"""Successor representations, against closed forms and against SARSA."""

import numpy as np
import pytest
import torch
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import TD, Sarsa, Situation, SrSarsa, SuccessorTD
from dopatorch.analysis import exact
from dopatorch.analysis.survey import Survey
from dopatorch.core import populate
from dopatorch.core.population import precision
from dopatorch.envs import Arena, Bandit, Graph, Maze
from dopatorch.errors import SettingError
from dopatorch.nn import Lookup, PlaceCells, Tiles
from dopatorch.training.simulation import Simulation

ROOM = Maze(text=["S...", "....", "...G"], step_reward=-0.1, goal_reward=1.0, veer=0.2)


def ring(states, forward=1.0, **settings):
    edges = [(s, {(s + 1) % states: forward, (s - 1) % states: 1 - forward}) for s in range(states)]
    return Graph(edges, continuing=True, **settings)


def true_map(env, gamma=0.9):
    return exact.successor_matrix(env.model, exact.uniform_policy(env.model), gamma)


def learnt(agent, env, steps):
    results = dopatorch.train(agent, env, seeds=1, episodes=1, max_steps=steps, engine="fused")
    survey = Survey(results.learner(0))
    return survey.ask(lambda _, seen: survey.agent.successor_features(seen))[0], survey


def test_a_one_way_ring_learns_its_closed_form_and_the_values_that_follow():
    env = ring(10, rewards={0: 1.0})
    psi, survey = learnt(SuccessorTD(gamma=0.9), env, 20_000)
    ahead = (np.arange(10) - np.arange(10)[:, None]) % 10
    assert psi == pytest.approx(0.9**ahead / (1 - 0.9**10), abs=1e-3)
    assert psi[0, :2] == pytest.approx([1.5353, 1.3818], abs=1e-3)
    assert psi == pytest.approx(true_map(env), abs=1e-3)
    assert survey.errors() < 1e-3


def test_nothing_follows_a_terminal_state():
    env = Graph([(0, 1), (1, 2)])
    results = dopatorch.train(SuccessorTD(alpha=1.0, gamma=0.5), env, seeds=1, episodes=2, engine="eager")
    expected = [[1, 0.5, 0], [0, 1, 0], [0, 0, 0]]
    assert results.learner(0).agent.successors.weight.view(3, 3).tolist() == expected
    assert true_map(env, 0.5).tolist() == expected


@pytest.mark.parametrize("env", [ring(3), ROOM], ids=["continuing", "episodic"])
def test_a_map_that_diverges_stops_its_learner_early(env):
    results = dopatorch.train(SuccessorTD(alpha=50.0), env, seeds=1, episodes=100, max_steps=100)
    assert len(results.episodes) < 20


@pytest.mark.parametrize(("forward", "shift"), [(0.5, 0.0), (0.66, -2.88), (1.0, -9.0)])
def test_a_field_is_skewed_against_the_direction_of_travel(forward, shift):
    field = true_map(ring(301, forward))[:, 150]
    assert np.average(np.arange(301) - 150, weights=field) == pytest.approx(shift, abs=1e-3)


def test_place_cells_learn_fields_that_peak_early():
    distances = (np.arange(100)[:, None] - np.arange(0, 100, 2) + 50) % 100 - 50
    phi = np.exp(-(distances**2) / 16)
    psi, _ = learnt(SuccessorTD(Lookup(phi), alpha=0.05, gamma=0.9), ring(100), 500 * 100)
    assert psi == pytest.approx(true_map(ring(100)) @ phi, abs=0.02)
    assert psi[:, 25].max() == pytest.approx(4.47, abs=0.01)
    assert psi[:, 25].argmax() == 50 - 3


def test_a_rooms_eigenvectors_are_products_of_cosines():
    matrix = true_map(Maze(text=["S" + "." * 11, *["." * 12] * 7]))
    y, x = np.divmod(np.arange(96), 12)
    for k, m in np.ndindex(12, 8):
        vector = np.cos(np.pi * k * (x + 0.5) / 12) * np.cos(np.pi * m * (y + 0.5) / 8)
        value = 1 / (1 - 0.9 * (np.cos(np.pi * k / 12) + np.cos(np.pi * m / 8)) / 2)
        assert matrix @ vector == pytest.approx(value * vector, abs=1e-9)
    assert np.linalg.eigvalsh(matrix)[::-1][:4] == pytest.approx([10, 8.6705, 7.4486, 6.6850], abs=1e-3)


def test_with_the_true_rewards_sr_sarsa_is_sarsa():
    with precision(torch.float64), torch.no_grad():
        ours = populate(Simulation(SrSarsa(alpha=0.3, alpha_r=0.0), ROOM.replace()), [0, 1, 2])
        ours.agent.reward.weight.copy_(torch.tensor([-0.1] * 11 + [1.0]).view(-1, 1, 1))
        theirs = populate(Simulation(Sarsa(alpha=0.3), ROOM.replace()), [0, 1, 2]).agent
        learn = ours.agent.learn

        def both_learn(transition):
            signals = learn(transition)
            theirs.learn(transition._replace(next_action=ours.agent.act()))
            return signals

        ours.agent.learn = both_learn
        for _ in range(10):
            ours.begin_episode()
            theirs.begin_episode(ours.env.observe())
            for _ in range(20):
                ours.step()
        for state in range(12):
            code = theirs.features(torch.full((3,), state))
            assert ours.agent.preferences(code) == pytest.approx(theirs.preferences(code), abs=1e-12)
        assert theirs.value.weight.max() > 0.1


@pytest.mark.parametrize("features", [Tiles(2, 2), PlaceCells(12, sigma=1.5, amplitude=1.0, output="rates")])
def test_on_features_sr_sarsa_follows_its_equations(features):
    agent = SrSarsa(features, alpha=0.05, alpha_r=0.02, gamma=0.9)
    run = {"seeds": 1, "episodes": 1, "max_steps": 40, "dtype": "float64", "record": {"seeds": 1}}
    results = dopatorch.train(agent, ROOM.replace(continuing=True), engine="fused", **run)
    survey = Survey(results.learner(0))
    with results.environment():
        phi = survey.ask(lambda _, seen: survey.agent.features.dense(seen.code))[0]
        values = survey.ask(lambda _, seen: survey.agent.preferences(seen.code))[0]
    maps = np.zeros((4, phi.shape[1], phi.shape[1]))
    w = np.zeros(phi.shape[1])
    steps = results.trace
    for step, following in zip(steps.itertuples(), [*steps.action[1:], int(survey.agent.act())]):
        here, there = phi[step.state], phi[step.next_state]
        error = there + 0.9 * maps[following] @ there - maps[step.action] @ here
        maps[step.action] += 0.05 * np.outer(error, here)
        w += 0.02 * (step.reward - w @ there) * there
    assert values == pytest.approx((w @ maps @ phi.T).T, abs=1e-12)
    assert values.any()


def test_sparse_place_cells_give_what_dense_ones_do():
    def values(exhaustive):
        cells = PlaceCells(400, sigma=4.0, amplitude=1.0, output="rates", exhaustive=exhaustive)
        run = {"seeds": 1, "episodes": 1, "max_steps": 30, "record": {"seeds": 1}, "engine": "eager"}
        results = dopatorch.train(SuccessorTD(cells), Arena(), **run)
        agent = results.learner(0).agent
        assert (agent.features.width is None) == exhaustive
        psi = agent.successors.at(agent.features(torch.tensor(results.trace[["x", "y"]].to_numpy()[:1])))
        return np.sort(psi[0].numpy())  # the cells are numbered differently

    dense = values(True)
    assert dense.max() > 1e-3
    assert values(False) == pytest.approx(dense, abs=1e-5)


def test_a_predictor_without_odds_walks_as_one_with_equal_odds():
    maze = ROOM.replace(bumps="illegal")
    run = {"seeds": 5, "episodes": 2, "max_steps": 15, "record": {"seeds": "all"}, "engine": "eager"}
    plain, even = (dopatorch.train(TD(odds=odds), maze, **run).trace for odds in (None, [2, 2, 2, 2]))
    assert plain.equals(even)


def test_the_mean_successors_of_a_control_agent_are_worth_its_mean_value():
    agent = (
        dopatorch.train(SrSarsa(), ROOM, seeds=1, episodes=3, max_steps=20, engine="eager").learner(0).agent
    )
    start = Situation(agent.features(torch.tensor([0])), None)
    values = agent.preferences(start.code)
    worth = agent.successor_features(start) @ agent.reward.weight.flatten()
    assert worth.item() == pytest.approx((agent.policy.probabilities(values) * values).sum().item(), rel=1e-4)


@pytest.mark.parametrize("agent", [SuccessorTD(), SrSarsa()], ids=lambda agent: type(agent).__name__)
def test_the_engines_agree(agent):
    assert_fused_equals_eager(agent, ROOM.replace(bumps="illegal"))


def test_sr_sarsa_refuses_a_bandit_whose_arms_it_could_not_tell_apart():
    with pytest.raises(SettingError, match="state that it leads to"):
        dopatorch.train(SrSarsa(), Bandit(), episodes=2)
