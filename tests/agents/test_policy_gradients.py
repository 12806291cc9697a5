"""Scores, REINFORCE and the actor-critic."""

import math

import numpy as np
import pytest
import torch
from gradient_support import (
    RandomMDP,
    experiment,
    frozen,
    population,
    proposals,
    softmax,
    standard_errors_off,
    train,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import assert_fused_equals_eager

from dopatorch.agents.policy_gradient import GradientActorCritic
from dopatorch.agents.reinforce import Reinforce
from dopatorch.analysis.exact import evaluate_policy
from dopatorch.core import Box, Discrete, Task, populate
from dopatorch.envs import Cliff
from dopatorch.envs.gradient_tasks import Corridor, Parity, Reach, TwoState
from dopatorch.errors import SettingError
from dopatorch.nn import EpsilonGreedy, Gibbs, Schedule
from dopatorch.nn.bases import Fourier
from dopatorch.nn.distributions import Gaussian, Logistic
from dopatorch.nn.network import MLP
from dopatorch.nn.preset import Preset
from dopatorch.nn.raw import Raw
from dopatorch.nn.restrained import Restrained
from dopatorch.rules.score import score
from dopatorch.training.simulation import Simulation

EVERY_STEP = {"seeds": "all", "episodes": "all"}


def built(policy, actions):
    policy.build(Task(Discrete(1), actions, 1))
    return policy


@given(arrays(float, 4, elements=st.floats(-1e4, 1e4)), st.integers(0, 2), st.sampled_from([0.0, 0.5, 2.0]))
def test_the_softmax_score_is_the_choice_minus_its_probability(preferences, action, beta):
    policy, legal = built(Gibbs(beta), Discrete(4)), torch.tensor([[True, True, True, False]])
    found = score(
        lambda x: policy.log_probability(x, torch.tensor([action]), legal), torch.tensor(preferences)[None]
    )
    odds = softmax(beta * (preferences[:3] - preferences[:3].max()))
    assert found[0].numpy() == pytest.approx([*beta * (np.eye(3)[action] - odds), 0], abs=1e-9)


@given(st.floats(-3, 3), st.floats(-2, 2), st.floats(-3, 3))
def test_the_gaussian_has_the_normal_density_and_its_score(mean, log_scale, action):
    policy = built(Gaussian(0.5, learn_sigma=True), Box((-1.0,), (1.0,)))
    values, taken = torch.tensor([[mean, log_scale]]), torch.tensor([[action]])
    sigma = 0.5 * math.exp(log_scale)
    z, density = (action - mean) / sigma, torch.distributions.Normal(mean, sigma).log_prob(taken).item()
    assert policy.log_probability(values, taken).item() == pytest.approx(density, rel=1e-4, abs=1e-4)
    found = score(lambda x: policy.log_probability(x, taken), values)
    assert found[0].tolist() == pytest.approx([z / sigma, z**2 - 1], rel=1e-4, abs=1e-4)


def test_gaussian_draws_have_their_mean_and_spread_and_are_independent():
    policy = populate(built(Gaussian(0.5, learn_sigma=True), Box((0.0, 0.0), (1.0, 1.0))), range(20_000))
    draws = policy.sample(torch.tensor([3.0, -1.0, 0.0, math.log(2)]).expand(20_000, -1))
    assert draws.mean(0).tolist() == pytest.approx([3, -1], abs=0.03)
    assert draws.T.cov().numpy() == pytest.approx(np.diag([0.25, 1]), abs=0.03)


def sampled_gradients(mdp, kind, discount_updates=True):
    given = {"actor": frozen(mdp.theta), "gamma": mdp.gamma, "discount_updates": discount_updates}
    exact = Preset(mdp.values(mdp.theta).tolist())
    agent = {
        "return": Reinforce(alpha=1.0, baseline=False, **given),
        "baseline": Reinforce(value=exact, alpha=1.0, alpha_v=0.0, **given),
        "td": GradientActorCritic(value=exact, alpha=0.0, beta=1.0, lam=0.5, **given),
    }[kind]
    return proposals(population(train(agent, mdp.env, seeds=200, episodes=100, max_steps=40)).actor, 100)


@pytest.mark.parametrize(("seed", "kind"), [(0, "return"), (1, "baseline"), (2, "td")])
def test_sampled_gradients_agree_with_finite_differences_only_if_discounted(seed, kind):
    mdp = RandomMDP(seed)
    samples = sampled_gradients(mdp, kind)
    assert standard_errors_off(samples, mdp.gradient()) < 4
    assert samples.mean(0) == pytest.approx(mdp.gradient(), abs=0.03)
    assert standard_errors_off(sampled_gradients(mdp, kind, discount_updates=False), mdp.gradient()) > 20


@pytest.mark.parametrize("batch", [1, 3])
def test_reinforce_equals_a_scalar_loop_and_bootstraps_only_at_a_time_limit(batch):
    agent = Reinforce(alpha=0.05, alpha_v=0.2, gamma=0.9, batch=batch)
    results = train(agent, Corridor(False), episodes=30, max_steps=6, record=EVERY_STEP, dtype="float64")
    assert 0 < results.episodes.terminated.mean() < 1
    theta, baseline, waiting = np.zeros((4, 2)), np.zeros(4), []
    for episode, steps in results.trace.groupby("episode"):
        last, rewards = steps.next_state.iloc[-1], steps.reward.tolist()
        rewards.append(0 if last == 3 else baseline[last])
        for t, (s, a) in enumerate(zip(steps.state, steps.action)):
            gain = sum(0.9**k * reward for k, reward in enumerate(rewards[t:]))
            waiting.append((s, gain, 0.9**t * (np.eye(2)[a] - softmax(theta[s]))))
        while waiting and (episode + 1) % batch == 0:
            s, gain, psi = waiting.pop(0)
            theta[s] += 0.05 * (gain - baseline[s]) * psi / batch
            baseline[s] += 0.2 * (gain - baseline[s])
    assert population(results).actor.table[0].numpy() == pytest.approx(theta, abs=1e-9)
    assert population(results).value.table[0, :, 0].numpy() == pytest.approx(baseline, abs=1e-9)


def test_reinforce_on_a_network_takes_the_step_that_backpropagation_gives():
    agent = Reinforce(Raw(), Gaussian(0.5), actor=MLP([4]), alpha=0.01, gamma=0.9, baseline=False)
    results = train(agent, Reach(), episodes=1, record=EVERY_STEP, dtype="float64")
    with results.run.environment():
        network = populate(results.run.build({}), [0]).agent.actor.export()
    steps = results.trace
    x, a = (torch.tensor(steps[[name]].to_numpy()) for name in ("position", "action_0"))
    weighted = torch.tensor((0.9**steps.step * steps.reward).to_numpy()).flip(0).cumsum(0).flip(0)  # γᵗ·G_t
    (-weighted @ torch.distributions.Normal(network(x), 0.5).log_prob(a)[:, 0]).backward()
    torch.optim.SGD(network.parameters(), 0.01).step()
    torch.testing.assert_close(population(results).actor.export().state_dict(), network.state_dict())


@pytest.mark.parametrize(("p", "value"), [(2 - math.sqrt(2), -11.6569), (0.05, -82.105), (0.95, -44.211)])
def test_the_corridor_has_the_textbook_values(p, value):
    assert evaluate_policy(Corridor().model, np.tile([1 - p, p], (4, 1)), 1)[0] == pytest.approx(
        value, abs=1e-3
    )


@pytest.mark.parametrize(
    ("overrides", "early", "late"),
    [
        ([], (-11.8, 0.4), (-11.9, 0.4)),
        (["agent.baseline=false"], (-12.2, 0.5), (-12.3, 0.5)),
        (["agent.baseline=false", f"agent.alpha={2**-13}"], (-27.3, 2), (-12.4, 0.4)),
    ],
)
def test_reinforce_learns_the_corridor_at_the_expected_pace(overrides, early, late):
    returns = experiment("corridor", *overrides).table("return")
    assert returns[:, 100:200].mean() == pytest.approx(early[0], abs=early[1])
    assert returns[:, 900:].mean() == pytest.approx(late[0], abs=late[1])


def test_three_estimators_share_their_mean_and_differ_in_variance():
    means = (
        experiment("gradient_variance")
        .learners.groupby("condition", sort=False)[["estimate", "variance"]]
        .mean()
    )
    assert means.variance.tolist() == pytest.approx([733, 294, 3.00], rel=0.1)
    assert (abs(means.estimate - 2) < 4 * np.sqrt(means.variance / 100_000)).all()


def test_an_inexact_critic_biases_the_td_estimate():
    results = experiment(
        "gradient_variance", "+grid.condition=['TD error δ']", "+agent.value.first=[-12.0]", "seeds=500"
    )
    assert abs(results.learners.estimate.mean() - 2) > 1


def test_the_best_gain_of_a_reach_minimises_its_cost():
    gains = np.linspace(0, 1, 10_001)[1:]
    costs = ((1 - gains) ** 2 + 3 * gains**2) / (1 - 0.9 * (1 - gains) ** 2)
    assert Reach(effort=3.0).best_gain(0.9) == pytest.approx(gains[costs.argmin()], abs=1e-4)


def test_a_gaussian_policy_finds_the_optimal_controller():
    agent = Reinforce(Raw(), Gaussian(0.2), alpha=0.003, gamma=0.9, baseline=False)
    gains = -population(train(agent, Reach(), seeds=50, episodes=3000)).actor.weight
    assert gains.mean().item() == pytest.approx(Reach().best_gain(0.9), abs=0.02)


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (Reinforce(actor=Restrained([[1.0, -1.0]], bound=1.0), batch=2), Corridor()),
        (
            Reinforce(Raw(), value=MLP([3], optimiser="adam"), actor=MLP([3], optimiser="adam"), batch=3),
            Parity(),
        ),
        (GradientActorCritic(policy=Logistic(), lam=0.5, discount_updates=True), TwoState()),
        (GradientActorCritic(Fourier(), Gaussian(learn_sigma=True), beta=0.01), Reach()),
    ],
)
def test_fused_equals_eager(agent, env):
    assert_fused_equals_eager(agent, env)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Simulation(Reinforce(policy=Gaussian()), Cliff()), "this task's are discrete"),
        (lambda: Simulation(Reinforce(), Reach()), "discrete actions"),
        (lambda: Simulation(Reinforce(policy=Logistic()), Cliff()), "two actions"),
        (lambda: Simulation(Reinforce(actor=Preset([[1.0, 2.0]])), Cliff()), "rows of 4"),
        (lambda: train(Reinforce(policy=EpsilonGreedy()), Cliff()), "differentiable policy"),
        (lambda: Simulation(Reinforce(batch=10**9), Cliff()), "smaller agent.batch"),
        (lambda: Gaussian(schedule=Schedule("linear")), "must stay above 0"),
    ],
)
def test_what_cannot_work_is_refused(make, message):
    with pytest.raises(SettingError, match=message):
        make()
