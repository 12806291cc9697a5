"""Fisher matrices, natural gradients and the natural actor-critics."""

import numpy as np
import pytest
import torch
from gradient_support import (
    RandomMDP,
    experiment,
    finite_differences,
    frozen,
    logit,
    population,
    proposals,
    train,
)
from hypothesis import given
from hypothesis import strategies as st
from support import assert_fused_equals_eager

from dopatorch.agents.least_squares import EpisodicNac, NacLSTD
from dopatorch.agents.natural import NacTD
from dopatorch.agents.policy_gradient import weight_score
from dopatorch.agents.reinforce import NaturalPolicyGradient, Reinforce
from dopatorch.analysis.gradients import flow, geometry_at, geometry_of
from dopatorch.core import Gradient
from dopatorch.core.population import precision
from dopatorch.envs import Cliff
from dopatorch.envs.gradient_tasks import Corridor, Reach, TwoState
from dopatorch.envs.grids import Gridworld687
from dopatorch.envs.mountain_car import MountainCar
from dopatorch.errors import SettingError
from dopatorch.nn import Linear, OneHot, Tiles
from dopatorch.nn.bases import Fourier, Lookup
from dopatorch.nn.distributions import Gaussian, Logistic
from dopatorch.nn.metrics import Fisher, FixedMetric, Identity
from dopatorch.nn.network import MLP
from dopatorch.nn.preset import Preset
from dopatorch.rules.natural import conjugate_gradients, natural_gradient, outer
from dopatorch.training.simulation import Simulation

SEEDS = st.integers(0, 10**6)
TWO_STATES, START = TwoState().model, logit([0.8, 0.1])


def staying(theta):
    return torch.stack([-theta, theta], 1).sigmoid()


def kakade(theta):
    return geometry_at(TWO_STATES, staying, theta, None)


@given(SEEDS)
def test_exact_gradients_agree_with_finite_differences_and_the_closed_form_fisher(seed):
    mdp = RandomMDP(seed)
    discounted, average = (
        geometry_at(mdp.env.model, lambda x: x.view(3, 3).softmax(1), mdp.theta.ravel(), gamma)
        for gamma in (mdp.gamma, None)
    )
    with precision(torch.float64):
        agent = Simulation(Reinforce(actor=Preset(mdp.theta.tolist())), mdp.env).agent
    for found in (discounted, geometry_of(agent, mdp.env.model, mdp.gamma)):
        assert found.objective == pytest.approx(mdp.values(mdp.theta)[0])
        assert found.gradient == pytest.approx(mdp.gradient(), abs=1e-7)
        assert found.fisher == pytest.approx(mdp.fisher(), abs=1e-9)
        assert found.fisher @ found.natural() == pytest.approx(found.gradient, abs=1e-9)
    assert average.gradient == pytest.approx(finite_differences(mdp.average_reward, mdp.theta), abs=1e-6)


@given(SEEDS, st.integers(0, 6), st.sampled_from([torch.float32, torch.float64]))
def test_both_solvers_are_safe_on_a_singular_matrix_without_damping(seed, rank, dtype):
    random = torch.Generator().manual_seed(seed)
    basis = torch.linalg.qr(torch.randn(6, 6, generator=random, dtype=dtype))[0][:, :rank]
    matrix = (basis * torch.linspace(1, 10, rank, dtype=dtype)) @ basis.T
    shortest = basis @ torch.randn(rank, generator=random, dtype=dtype)
    vector = (matrix @ shortest)[None]
    direct = natural_gradient(matrix[None], vector, torch.zeros(1, dtype=dtype))
    for found in (direct, conjugate_gradients(lambda p: p @ matrix, vector, 50)):
        torch.testing.assert_close(found @ matrix, vector, atol=1e-3, rtol=1e-3)
        assert (found - shortest).norm() <= 0.05 * shortest.norm()


@given(SEEDS, st.sampled_from([1, 2, 6]), st.sampled_from([1, 3, 6]))
def test_a_sparse_outer_product_equals_the_dense_one(seed, first, second):
    random = torch.Generator().manual_seed(seed)
    a, b = (
        Gradient(
            torch.randint(6 // width, (2, 3), generator=random), torch.randn(2, 3, width, generator=random)
        )
        for width in (first, second)
    )
    dense = a.add_to(torch.zeros(2, 6))[:, :, None] * b.add_to(torch.zeros(2, 6))[:, None]
    torch.testing.assert_close(outer(a, b, 6).add_to(torch.zeros(2, 6, 6)), dense)


class Doubled(Linear):
    def gradient(self, code, direction):
        return super().gradient(code, 2 * direction)


@pytest.mark.parametrize(
    ("features", "function"),
    [(Fourier(), Linear()), (Tiles(), Linear(normalise=True)), (Tiles(), Doubled())],
)
def test_a_slope_is_the_product_of_the_gradient_with_the_change(features, function):
    features.build(MountainCar().observations)
    function.build(features, 3)
    code = features(torch.tensor([[-0.4, 0.01]]))
    direction = torch.tensor([[0.5, -2.0, 1.0]])
    change = torch.arange(function.weight.numel()).sin().view_as(function.weight)
    gradient = function.gradient(code, direction).add_to(torch.zeros_like(change))
    torch.testing.assert_close(function.slope(code, direction, change)[0], (gradient * change).sum())


def test_the_two_state_task_starts_where_the_closed_form_says():
    here = kakade(START)
    assert here.objective == pytest.approx(0.6909, abs=1e-4)
    assert here.gradient == pytest.approx([0.2023, 0.0238], abs=1e-4)
    assert here.fisher == pytest.approx(np.diag([0.1309, 0.0164]), abs=1e-4)
    assert here.natural() == pytest.approx([1.5455, 1.4545], abs=1e-4)


@pytest.mark.parametrize(
    ("start", "direction", "time", "rarest"),
    [
        (START, lambda here: here.natural(1e-3), 2.40, 0.0525),
        (START, lambda here: here.gradient, 2.68e6, 1.3e-6),
        (logit([0.8, 0.2]), lambda here: here.gradient, 306, None),
    ],
)
def test_the_time_to_leave_the_plateau(start, direction, time, rarest):
    path = flow(kakade, start, time * np.array([*np.linspace(0.01, 0.98, 98), 1.02]), direction)
    assert path[-2].objective < 1.9 < path[-1].objective
    if rarest:
        assert min(each.occupancy[1] for each in path) == pytest.approx(rarest, rel=0.04)


def ascend(direction, steps):
    theta, objectives = START, []
    for _ in range(steps + 1):
        here = kakade(theta)
        theta = theta + 0.1 * direction(here)
        objectives.append(here.objective)
    return np.array(objectives)


def test_natural_steps_leave_the_plateau_at_once():
    assert (ascend(lambda here: here.natural(1e-3), 30) > 1.9).argmax() == pytest.approx(25, abs=1)


@pytest.mark.slow
def test_ordinary_steps_stay_on_the_plateau():
    assert ascend(lambda here: here.gradient, 10_000)[-1] == pytest.approx(0.9990, abs=1e-4)


def test_only_the_natural_flow_ignores_the_parameterisation():
    def ends(direction):
        policies = (staying, lambda x: staying(torch.stack([x[0].sinh(), 3 * x[1] + x[0]])))
        return [
            flow(lambda x, p=p: geometry_at(TWO_STATES, p, x, 0.9), [0, 0], np.array([1.0]), direction)[
                0
            ].policy
            for p in policies
        ]

    assert np.abs(np.subtract(*ends(lambda here: here.natural()))).max() < 1e-4
    assert np.abs(np.subtract(*ends(lambda here: here.gradient))).max() > 1e-2


@pytest.mark.slow
def test_sampled_learners_ignore_the_parameterisation_only_with_the_fisher_metric():
    results = experiment("parameterisation", "seeds=20")
    stays = results.by_point(results.table("stays_j")).mean(1).reshape(4, -1, 20).mean(2) / 100
    assert np.abs(stays[0] - stays[1]).max() < 0.02
    assert np.abs(stays[2] - stays[3]).max() > 0.2


class Recorded(Fisher):
    def direction(self, gradient, weight, scores):
        return self.matrix(weight, scores)[:, 0]


def natural_policy_gradient(mdp, metric, **settings):
    agent = NaturalPolicyGradient(
        value=Preset(mdp.values(mdp.theta).tolist()),
        actor=frozen(mdp.theta),
        metric=metric,
        alpha=1.0,
        alpha_v=0.0,
        gamma=mdp.gamma,
        batch=1000,
    )
    return population(
        train(agent, mdp.env, **{"seeds": 20, "episodes": 1000, "max_steps": 40} | settings)
    ).w.numpy()


def test_the_sampled_fisher_matrix_agrees_with_the_exact_one():
    mdp = RandomMDP(3)
    assert natural_policy_gradient(mdp, Recorded()).mean(0) == pytest.approx(mdp.fisher()[0], abs=0.005)


def test_each_metric_turns_the_gradient_as_it_should():
    mdp, stretch = RandomMDP(4), np.eye(9) + 0.5
    plain, fixed, direct, conjugate = (
        natural_policy_gradient(mdp, metric, dtype="float64")
        for metric in (Identity(), FixedMetric(stretch), Fisher(1e-6, "direct"), Fisher(1e-6, "conjugate"))
    )
    assert plain.mean(0) == pytest.approx(mdp.gradient(), abs=0.02)
    assert fixed @ stretch == pytest.approx(plain, abs=1e-9)
    assert conjugate == pytest.approx(direct, abs=1e-6)
    assert direct.mean(0) == pytest.approx(mdp.natural(), abs=0.05)


def test_conjugate_gradients_take_over_for_a_policy_whose_fisher_matrix_would_not_fit():
    agent = NaturalPolicyGradient(OneHot(bins=100_000), Gaussian())  # F would take 40 GB
    assert population(train(agent, Reach(), episodes=5)).actor.weight.count_nonzero() > 40


@pytest.mark.parametrize("seed", [5, pytest.param(6, marks=pytest.mark.slow)])
def test_every_nac_finds_the_natural_gradient_of_a_random_mdp(seed):
    mdp = RandomMDP(seed)
    given = {"actor": frozen(mdp.theta), "gamma": mdp.gamma}
    once = {"batch": 2000, "damping": 1e-3} | given
    for agent in (
        NacTD(alpha_v=0.01, alpha_w=0.01, lam=0.5, discount_updates=True, **given),
        NacLSTD(discount_updates=True, **once),
        EpisodicNac(**once),
    ):
        w = population(train(agent, mdp.env, seeds=30, episodes=2000, max_steps=30, dtype="float64")).w.view(
            30, 3, 3
        )
        advantages = (w - w.mean(2, keepdim=True)).mean(0).flatten().numpy()  # a shift changes no softmax
        assert advantages == pytest.approx(mdp.natural(), abs=0.05), type(agent)


@pytest.mark.parametrize("kind", [NacTD, NacLSTD])
def test_the_step_weight_matters_where_states_share_a_weight(kind):
    """i and j call for different steps, and the weight γᵗ favours the state in which episodes start."""
    env, features = TwoState(continuing=False), Lookup([[1.0, 0.0], [0.0, 1.0]])
    rates = {"alpha_v": 0.003, "alpha_w": 0.003} if kind is NacTD else {"batch": 3000}
    agent = kind(features, Logistic(), actor=SharedWeight(), alpha_theta=0.0, gamma=0.5, lam=0.0, **rates)
    results = train(
        agent, env, seeds=20, episodes=3000, max_steps=30, grid={"agent.discount_updates": [True, False]}
    )
    discounted, plain = results.by_point(population(results).w.flatten(1)[:, -1].numpy()).mean(1)
    exact = geometry_at(TWO_STATES, lambda x: staying(x.expand(2)), [0.0], 0.5).natural()[0]
    assert discounted == pytest.approx(exact, abs=0.02)
    assert plain > exact + 0.2


class SharedWeight(MLP):
    """One preference for all states."""

    def __init__(self):
        super().__init__([], zero_output=True)

    def forward(self, code):
        return super().forward(0 * code)

    def gradient(self, code, direction):
        return super().gradient(0 * code, direction)


class Misprinted(NacTD):
    """NAC-TD without −wᵀψ in the update of w, or with a TD error that never looks at the next state."""

    def __init__(self, error: str, actor, alpha_v: float, alpha_w: float, alpha_theta: float):
        super().__init__(None, Logistic(), None, actor, alpha_v, alpha_w, alpha_theta, gamma=0.9)
        self.error = error

    def update(self, here, transition, there):
        if self.error == "delta":
            return super().update(here, transition, here)
        psi = weight_score(self.policy, self.actor, here, transition.action)
        signals = super().update(here, transition, there)
        psi.times(self.alpha_w * signals["advantage"]).add_to(self.w)
        return signals


CRITIC_TEST = {"actor": frozen(logit([0.8, 0.2])), "alpha_v": 0.01, "alpha_w": 0.01, "alpha_theta": 1.0}


def settled_w(agent):
    """Over the second 100,000 steps. A frozen actor at the rate 1 adds up w."""
    runs = [train(agent, TwoState(), seeds=10, episodes=episodes, dtype="float64") for episodes in (100, 200)]
    half, whole = (proposals(population(each).actor, 100_000).mean(0) for each in runs)
    return whole - half


@pytest.mark.parametrize(
    ("settings", "w", "tolerance"),
    [({}, (1.37, 1.64), 0.03), ({"lam": 0.7}, (1.37, 1.64), 0.03), ({"joint": True}, (1.36, 1.64), 1e-3)],
)
def test_nac_td_estimates_the_natural_gradient(settings, w, tolerance):
    assert settled_w(NacTD(policy=Logistic(), gamma=0.9, **CRITIC_TEST, **settings)) == pytest.approx(
        w, abs=tolerance
    )


def test_the_misprinted_td_error_learns_only_immediate_rewards():
    assert settled_w(Misprinted("delta", **CRITIC_TEST)) == pytest.approx((1, 2), abs=0.03)


@pytest.mark.parametrize(("episodes", "w"), [(200, (353, 105)), (400, (704, 211))])
def test_the_misprinted_w_grows_without_bound(episodes, w):
    results = train(Misprinted("w", **CRITIC_TEST), TwoState(), seeds=10, episodes=episodes)
    assert population(results).w.mean(0).flatten().tolist() == pytest.approx(w, rel=0.02)


def test_nac_td_leaves_the_plateau_and_the_ordinary_actor_critic_does_not():
    natural, ordinary = experiment("plateau").learners.groupby("condition", sort=False).escaped.sum()
    assert natural >= 90
    assert ordinary == 0


@pytest.mark.parametrize(("error", "alpha_theta"), [("delta", 1e-4), ("w", 1e-4), (None, 1e-3)])
def test_a_misprint_or_a_hasty_actor_stays_on_the_plateau(error, alpha_theta):
    given = {"actor": Preset(START.tolist()), "alpha_v": 0.1, "alpha_w": 0.03, "alpha_theta": alpha_theta}
    agent = Misprinted(error, **given) if error else NacTD(policy=Logistic(), gamma=0.9, **given)
    stay_i, stay_j = (
        population(train(agent, TwoState(), seeds=100, episodes=100)).actor.weight.flatten(1).sigmoid().T
    )
    assert not ((stay_i < 0.5) & (stay_j > 0.99)).any()


def test_least_squares_solve_the_two_state_task_exactly():
    given = {"policy": Logistic(), "actor": CRITIC_TEST["actor"], "gamma": 0.9, "damping": 0.0}
    lstd = train(NacLSTD(lam=0.0, **given), TwoState(), episodes=1)
    assert population(lstd).solution[0].tolist() == pytest.approx([7.28, 6.88, 1.36, 1.64], abs=1e-3)
    episodic = train(EpisodicNac(batch=2000, **given), TwoState(False), episodes=2000, max_steps=100)
    assert population(episodic).solution[0].tolist() == pytest.approx([7.28, 0, 1.36, 1.64], abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "episodes"),
    [
        (NacTD, 300),
        pytest.param(NacLSTD, 100, marks=pytest.mark.slow),
    ],
)
def test_the_defaults_learn_the_gridworld_and_mountain_car(kind, episodes):
    """A uniform policy takes over 100 steps in the gridworld, and mostly meets the car's limit of 5,000."""
    grid = train(kind(), Gridworld687(), seeds=10, episodes=episodes)
    assert grid.table("steps")[:, -30:].mean() < 20
    assert grid.table("return")[:, -30:].mean() > 9.5
    car = train(kind(Fourier()), MountainCar(), seeds=10, episodes=episodes)
    assert car.table("steps")[:, -10:].mean() < 200


@pytest.mark.slow
def test_episodic_nac_learns_the_gridworld_and_for_most_seeds_mountain_car():
    """About one seed in twenty never learns the car. At that rate, 12 of 100 would be a 1-in-200 event."""
    grid = train(EpisodicNac(), Gridworld687(), seeds=10, episodes=1000)
    assert grid.table("steps")[:, -30:].mean() < 20
    assert grid.table("return")[:, -30:].mean() > 9.5
    car = train(EpisodicNac(Fourier()), MountainCar(), seeds=100, episodes=1000)
    learnt = car.table("steps")[:, -10:].mean(1) < 200
    assert learnt.sum() > 88


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (NacTD(Fourier(), Gaussian(), actor=MLP([2]), lam=0.5, discount_updates=True), Reach()),
        (NacLSTD(batch=2, discount_updates=True), Corridor(False)),
        (EpisodicNac(batch=2), Corridor(False)),
        (NaturalPolicyGradient(batch=2, max_step=0.1), Corridor(False)),
        (NaturalPolicyGradient(batch=2, metric=Fisher(solver="conjugate")), Corridor(False)),
    ],
)
def test_fused_equals_eager(agent, env):
    assert_fused_equals_eager(agent, env)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: FixedMetric([[1.0, 2.0], [2.0, 1.0]]), "positive definite"),
        (lambda: FixedMetric([[1.0, 2.0], [2.0]]), "square"),
        (lambda: Simulation(NaturalPolicyGradient(metric=FixedMetric([[1.0]])), Cliff()), "192 weights"),
        (lambda: Simulation(NacLSTD(OneHot(bins=100)), MountainCar()), "use agent=nac_td"),
        (
            lambda: Simulation(
                NaturalPolicyGradient(OneHot(bins=100), metric=Fisher(solver="direct")), MountainCar()
            ),
            "use conjugate",
        ),
        (lambda: geometry_at(TWO_STATES, staying, START, 1.0), "may never end"),
        (lambda: geometry_at(Corridor().model, staying, [0.0] * 4, None), "no terminal state"),
    ],
)
def test_what_cannot_work_is_refused(make, message):
    with pytest.raises(SettingError, match=message):
        make()
