"""Coagent networks and conjugate MDPs."""

import numpy as np
import pytest
import torch
from gradient_support import (
    RandomMDP,
    experiment,
    finite_differences,
    frozen,
    population,
    proposals,
    standard_errors_off,
    train,
)
from hypothesis import given
from hypothesis import strategies as st
from support import assert_fused_equals_eager

from dopatorch.agents.coagents import Coagents
from dopatorch.analysis.conjugate import conjugate_mdp, firing_probabilities, network_policies, network_policy
from dopatorch.analysis.exact import evaluate_policy
from dopatorch.analysis.gradients import geometry_at
from dopatorch.core import Observation, populate, select
from dopatorch.core.population import precision, reseed
from dopatorch.envs.gradient_tasks import Corridor, Parity, TwoState
from dopatorch.errors import SettingError
from dopatorch.nn.distributions import Logistic
from dopatorch.nn.preset import Preset
from dopatorch.nn.raw import Raw
from dopatorch.training.simulation import Simulation

WEIGHTS = np.array([-0.5, 1.0, -1.0, 0.5])  # the hidden unit's in i and in j, and the actor's for each bit
GRADIENT = [0.183817, 0.897384, 0.953473, 2.414421]
ENV = TwoState(continuing=False)


def two_state_values(weights):
    fires, stays = (1 / (1 + np.exp(-weights))).reshape(2, 2)
    p_i, p_j = (1 - fires) * stays[0] + fires * stays[1]
    return np.linalg.solve(np.eye(2) - 0.9 * np.array([[p_i, 1 - p_i], [1 - p_j, p_j]]), [p_i, 2 * p_j])


def pair(values, **settings):
    parts = {"value": Preset(list(values)), "drive": frozen(WEIGHTS[:2]), "actor": frozen(WEIGHTS[2:])}
    rates = {"alpha": 0.0, "beta": 1.0, "beta_hidden": 1.0}
    return Coagents(policy=Logistic(), hidden=[1], gamma=0.9, **parts, **rates, **settings)


def coin(logits):
    return torch.stack([-logits, logits], 1).sigmoid()


def start_value(model, policy, gamma):
    return model.start @ evaluate_policy(model, policy, gamma)


def test_local_gradients_in_the_conjugate_mdps_stack_into_the_true_gradient():
    with precision(torch.float64):
        agent = Simulation(pair([0.0]), ENV).agent
    hidden = geometry_at(conjugate_mdp(agent, ENV.model, 0).model, coin, WEIGHTS[:2], 0.9)
    actor = geometry_at(
        conjugate_mdp(agent, ENV.model, 1).model, lambda k: coin(k.repeat(2)), WEIGHTS[2:], 0.9
    )
    assert [hidden.objective, actor.objective] == pytest.approx([7.324161] * 2, abs=1e-6)
    assert [*hidden.gradient, *actor.gradient] == pytest.approx(GRADIENT, abs=1e-6)
    assert finite_differences(lambda x: two_state_values(x)[0], WEIGHTS) == pytest.approx(GRADIENT, abs=1e-6)


@pytest.mark.parametrize(
    ("values", "discounted", "expected"),
    [
        (two_state_values(WEIGHTS), True, GRADIENT),
        (two_state_values(WEIGHTS), False, [0.164279, 0.990552, 0.995571, 2.623845]),
        ([0.0], True, [0.410515, 0.703216, 1.139710, 2.176588]),
    ],
)
def test_sampled_updates_follow_the_gradient_only_with_the_step_weight_and_a_critic(
    values, discounted, expected
):
    agent = population(
        train(pair(values, discount_updates=discounted), ENV, seeds=200, episodes=100, max_steps=150)
    )
    found = np.hstack([proposals(each, 100) for each in (agent.layers[0].drive, agent.actor)]).mean(0)
    weight = 1 if discounted else 10 / 150  # as much in all as Σγᵗ
    assert weight * found == pytest.approx(expected, abs=0.025)


def random_network(mdp, seed, **settings):
    with precision(torch.float64):
        agent = Simulation(Coagents(hidden=[2, 2], gamma=mdp.gamma, **settings), mdp.env).agent
    for weight in agent.parameters():
        weight.normal_(generator=torch.Generator().manual_seed(seed + weight.numel()))
    return agent


@given(st.integers(0, 10**6))
def test_every_coagent_has_the_value_of_the_whole_network(seed):
    mdp = RandomMDP(seed)
    agent, model = random_network(mdp, seed), mdp.env.model
    whole = start_value(model, network_policy(agent, model), mdp.gamma)
    for place in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]:
        assert start_value(*conjugate_mdp(agent, model, *place), mdp.gamma) == pytest.approx(whole, abs=1e-9)


@pytest.mark.slow
def test_two_hidden_layers_follow_finite_differences_of_the_exact_return():
    mdp, random = RandomMDP(7, states=4), np.random.default_rng(7)
    parts = {"drive": frozen(random.normal(size=(4, 2))), "actor": frozen(2 * random.normal(size=(4, 3)))}
    agent = Coagents(hidden=[2, 2], alpha=0.0, beta=1.0, beta_hidden=1.0, gamma=mdp.gamma, lam=1.0, **parts)
    results = train(agent, mdp.env, seeds=200, episodes=1000, max_steps=30, dtype="float64")
    one, model = results.learner(0).agent, mdp.env.model
    for pick in (lambda x: x.layers[0].drive, lambda x: x.layers[1].drive, lambda x: x.actor):

        def value(weights, function=pick(one)):  # noqa: B008
            function.weight.copy_(torch.as_tensor(weights))
            return start_value(model, network_policy(one, model), mdp.gamma)

        weights = pick(one).weight.numpy().copy()
        exact, samples = finite_differences(value, weights), proposals(pick(population(results)), 1000)
        assert standard_errors_off(samples, exact) < 4
        assert standard_errors_off(samples, 0) > 8
        value(weights)


def test_a_coagent_learns_the_bit_that_crosses_the_corridor():
    results = experiment("learnt_representation", "+grid.condition=['Learnt bit']")
    assert (results.learners.exact_value > -3.5).all()
    assert results.learners.exact_value.mean() == pytest.approx(-3.05, abs=0.02)
    for number in range(200):
        first, middle, last, _ = (
            firing_probabilities(results.learner(number).agent, Corridor(False).model)[0] > 0.5
        )
        assert first == last != middle


@pytest.mark.slow
def test_a_random_bit_is_no_better_than_none():
    rates = ["agent.alpha=0.05", "agent.beta=0.05", "episodes=2000"]
    values = experiment(
        "learnt_representation", "+grid.condition=['Random bit']", *rates
    ).learners.exact_value
    assert values.max() <= -11.6568
    assert values.mean() == pytest.approx(-11.70, abs=0.05)


@pytest.mark.slow
def test_xor_needs_hidden_units_that_learn():
    final = experiment("coagents", "seeds=20").learners.groupby("condition").final_return.mean()
    assert min(final["Coagents"], final["Backpropagation"]) > 0.85
    assert final["Coagents, hidden units frozen"] < 0.55
    assert final["No hidden units"] < 0.76


def test_fused_equals_eager():
    assert_fused_equals_eager(Coagents(Raw(), hidden=[3, 2], beta=0.3), Parity())
    assert_fused_equals_eager(Coagents(hidden=[2], lam=0.5), Corridor(False))


@pytest.mark.parametrize(
    ("hidden", "place", "message"), [([2], (0, 2), "no unit 2"), ([40], (0, 0), "fewer units")]
)
def test_an_impossible_conjugate_mdp_is_refused(hidden, place, message):
    with pytest.raises(SettingError, match=message):
        conjugate_mdp(Simulation(Coagents(hidden=hidden), ENV).agent, ENV.model, *place)


def test_a_populations_policies_are_the_frequencies_of_each_learners_actions():
    task = Corridor(False)
    agents = populate(Simulation(Coagents(hidden=[2, 3]), task).agent, range(3))
    for weight in agents.parameters():
        weight.normal_(generator=torch.Generator().manual_seed(weight.numel()))
    agents.actor.weight[:, :, 1] += torch.arange(3)[:, None, None]  # so that the learners differ
    crowd = select(agents, torch.arange(3).repeat_interleave(4000))
    reseed(crowd, torch.arange(12_000))
    crowd.begin_episode(Observation(torch.ones(12_000, dtype=torch.int64)))
    frequencies = crowd.probabilities().view(3, 4000, 2).mean(1)
    assert network_policies(agents, task.model)[:, 1] == pytest.approx(frequencies.numpy(), abs=0.02)
    assert frequencies.std(0).min() > 0.05
