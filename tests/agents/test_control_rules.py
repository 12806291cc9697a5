"""Each agent against a plain loop over its own recorded steps, and the rules against each other."""

import functools
import itertools

import numpy as np
import pytest
import torch
from support import assert_fused_equals_eager
from torch.utils._python_dispatch import TorchDispatchMode

import dopatorch
from dopatorch.agents import ActorCritic, QLearning, Sarsa
from dopatorch.agents.action_value import DoubleQ, ExpectedSarsa
from dopatorch.agents.monte_carlo import MonteCarlo
from dopatorch.agents.prediction import TD
from dopatorch.analysis import exact
from dopatorch.analysis.survey import Survey
from dopatorch.core import populate
from dopatorch.envs import Arena
from dopatorch.envs.arrays import ArrayMDP
from dopatorch.envs.bandits import Bandit
from dopatorch.envs.gradient_tasks import Reach
from dopatorch.envs.grids import Gridworld5x5, Gridworld687
from dopatorch.envs.maze import Maze
from dopatorch.envs.mountain_car import MountainCar
from dopatorch.errors import SettingError
from dopatorch.learning.traces import Ring
from dopatorch.nn import EpsilonGreedy, Gibbs, Linear, OneHot, PlaceCells, Straightening
from dopatorch.nn.bases import Coarse, Fourier, Lookup, RadialBasis, Tiles
from dopatorch.nn.distributions import Gaussian, Logistic
from dopatorch.training.simulation import Simulation

ALPHA, GAMMA, EPSILON = 0.1, 0.9, 0.3
SMALL = Maze(text=["S..", ".#.", "..G"], veer=0.2, goal_reward=3.0)
AGENTS = [Sarsa, ExpectedSarsa, QLearning, DoubleQ, ActorCritic, TD, MonteCarlo]


def run(agent, env=SMALL, episodes=12, max_steps=15, **settings):
    """Few enough steps that some episodes are cut short."""
    settings |= {"record": {"seeds": 1}, "dtype": "float64", "engine": "fused"}
    return dopatorch.train(agent, env, episodes=episodes, max_steps=max_steps, **settings)


def episodes_of(results, number=0):
    """Lists of (s, a, r, s′, terminated, δ)."""
    terminal = results.learner(number).env.model.terminal
    trace = results.trace[results.trace.learner == number]
    return [
        list(zip(x.state, x.action, x.reward, x.next_state, terminal[x.next_state], x.delta))
        for _, x in trace.groupby("episode")
    ]


def features_of(results):
    """(states, features)"""
    with results.run.environment():
        learner = results.learner(0)
        return Survey(learner).ask(lambda _, seen: learner.agent.features.dense(seen.code))[0]


def weights_of(results, number=0, name="value"):
    return getattr(results.learner(number).agent, name).table[0].numpy()


def marked(trace, phi, replacing):
    return np.where(phi != 0, phi, trace) if replacing else trace + phi


def action_value_loop(kind, episodes, phi, lam, replacing):
    theta = np.zeros((phi.shape[1], 4))
    for steps in episodes:
        trace = np.zeros_like(theta)
        for t, (s, a, r, s2, done, recorded) in enumerate(steps):
            q, q2 = phi[s] @ theta, phi[s2] @ theta
            if kind is QLearning and q[a] < q.max() - 1e-12:
                trace[:] = 0
            if kind is QLearning:
                deltas = [r + GAMMA * q2.max() - q[a]]
            elif kind is ExpectedSarsa:
                deltas = [r + GAMMA * (EPSILON * q2.mean() + (1 - EPSILON) * q2.max()) - q[a]]
            else:  # the action that was planned when time ran out is not on record, so any will do
                deltas = r + GAMMA * (q2[[steps[t + 1][1]]] if t + 1 < len(steps) else q2) - q[a]
            delta = r - q[a] if done else min(deltas, key=lambda each: abs(each - recorded))
            trace = marked(GAMMA * lam * trace, np.outer(phi[s], np.arange(4) == a), replacing)
            theta += ALPHA * delta * trace
    return theta


def td_loop(episodes, phi, lam, replacing, ratios=(1, 1, 1, 1), beta=0.0):
    """The critic's weights, and an actor's."""
    w, p = np.zeros(phi.shape[1]), np.zeros((phi.shape[1], 4))
    for steps in episodes:
        seen, chosen = np.zeros_like(w), np.zeros_like(p)
        for s, a, r, s2, done, _ in steps:
            delta = r + (0 if done else GAMMA * phi[s2] @ w) - phi[s] @ w
            seen = ratios[a] * marked(GAMMA * lam * seen, phi[s], replacing)
            chosen = marked(GAMMA * lam * chosen, np.outer(phi[s], np.arange(4) == a), replacing)
            w, p = w + ALPHA * delta * seen, p + beta * delta * chosen
    return w, p


TRACES = [(OneHot(), "accumulating"), (Tiles(2, 2), "replacing")]


@pytest.mark.parametrize("kind", [Sarsa, ExpectedSarsa, QLearning])
@pytest.mark.parametrize(("features", "trace"), TRACES)
def test_action_values_with_traces_follow_a_plain_loop(kind, features, trace):
    agent = kind(features, EpsilonGreedy(EPSILON), alpha=ALPHA, gamma=GAMMA, trace=trace)
    results = run(agent, grid={"agent.lam": (lams := [0.5, 1.0])})
    assert set(results.episodes.terminated) == {True, False}
    for number, lam in enumerate(lams):
        steps = episodes_of(results, number)
        expected = action_value_loop(kind, steps, features_of(results), lam, trace == "replacing")
        assert weights_of(results, number) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("kind", "trace"), [(Sarsa, "replacing"), (QLearning, "accumulating")])
def test_a_ring_of_traces_follows_the_same_loop(kind, trace):
    env = Maze(text=["S..G" + "." * 8] + ["." * 12] * 11, veer=0.2)
    results = run(
        kind(None, EpsilonGreedy(EPSILON), alpha=ALPHA, gamma=GAMMA, lam=0.6, trace=trace), env, 6, 80
    )
    assert isinstance(results.learner(0).agent.trace.past, Ring)
    assert results.episodes.steps.max() > results.learner(0).agent.trace.past.rows.shape[1]
    expected = action_value_loop(kind, episodes_of(results), np.eye(144), 0.6, trace == "replacing")
    assert weights_of(results) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "trace"),
    [
        (Sarsa, "accumulating"),
        pytest.param(Sarsa, "replacing", marks=pytest.mark.slow),
        pytest.param(QLearning, "accumulating", marks=pytest.mark.slow),
        pytest.param(ExpectedSarsa, "replacing", marks=pytest.mark.slow),
    ],
)
def test_a_long_ring_in_which_visits_repeat_follows_the_same_loop(kind, trace):
    env = Maze(text=["S..#" + "." * 8, "..G#" + "." * 8, "####" + "." * 8] + ["." * 12] * 9, veer=0.2)
    agent = kind(None, EpsilonGreedy(EPSILON), alpha=ALPHA, gamma=GAMMA, lam=0.95, trace=trace)
    results = run(agent, env, 40, 80)
    assert results.learner(0).agent.trace.past.rows.shape[1] > results.episodes.steps.max()  # none is dropped
    expected = action_value_loop(kind, episodes_of(results), features_of(results), 0.95, trace == "replacing")
    assert weights_of(results) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("features", "trace"), TRACES)
def test_the_actor_critic_follows_a_plain_loop(features, trace):
    results = run(ActorCritic(features, alpha=ALPHA, beta=0.2, gamma=GAMMA, lam=0.7, trace=trace))
    w, p = td_loop(episodes_of(results), features_of(results), 0.7, trace == "replacing", beta=0.2)
    assert weights_of(results)[:, 0] == pytest.approx(w, abs=1e-10)
    assert weights_of(results, name="actor") == pytest.approx(p, abs=1e-10)


@pytest.mark.parametrize(("target", "ratios"), [(None, (1, 1, 1, 1)), ([0, 2, 2, 1], (0, 1, 2, 1))])
def test_td_lambda_follows_a_plain_loop_on_and_off_policy(target, ratios):
    results = run(TD(Fourier(1), alpha=ALPHA, gamma=GAMMA, lam=0.7, odds=[1, 2, 1, 1], target=target))
    w, _ = td_loop(episodes_of(results), features_of(results), 0.7, False, ratios)
    assert weights_of(results)[:, 0] == pytest.approx(w, abs=1e-10)


def test_a_continuing_task_keeps_its_state_and_its_traces_between_episodes():
    results = run(TD(alpha=ALPHA, gamma=GAMMA, lam=0.7), Gridworld5x5())
    steps = list(itertools.chain(*episodes_of(results)))
    assert all(first[3] == second[0] for first, second in itertools.pairwise(steps))
    assert weights_of(results)[:, 0] == pytest.approx(td_loop([steps], np.eye(25), 0.7, False)[0], abs=1e-10)


@pytest.mark.parametrize(
    ("features", "visits", "env"),
    [(OneHot(), "first", SMALL), (RadialBasis(2), "every", SMALL), (OneHot(), "first", Gridworld5x5())],
)
def test_monte_carlo_follows_a_plain_loop(features, visits, env):
    results = run(MonteCarlo(features, alpha=ALPHA, gamma=GAMMA, visits=visits), env)
    phi = features_of(results)
    w = np.zeros(phi.shape[1])
    for steps in episodes_of(results):
        states, _, rewards, ends, done, _ = zip(*steps)
        rewards = [*rewards, 0 if done[-1] else phi[ends[-1]] @ w]
        for t, s in enumerate(states):
            if visits == "every" or s not in states[:t]:
                w = w + ALPHA * (sum(GAMMA**k * r for k, r in enumerate(rewards[t:])) - phi[s] @ w) * phi[s]
    assert weights_of(results)[:, 0] == pytest.approx(w, abs=1e-10)


def test_double_q_updates_one_table_by_its_own_choice_and_the_others_value():
    learners = populate(
        Simulation(DoubleQ(alpha=0.5, gamma=GAMMA), Maze(text="S.G", bumps="illegal")), range(400)
    )
    first, second = learners.agent.value.weight[..., 0], learners.agent.twin.weight[..., 0]
    first[:, 1], second[:, 1] = torch.tensor([9.0, 2, 0, 1]), torch.tensor([9.0, 3, 0, 5])  # up is illegal
    learners.begin_episode()
    learners.step()
    heads = first[:, 0, 1] != 0
    assert 0.4 < heads.float().mean() < 0.6
    assert first[:, 0, 1].tolist() == pytest.approx((heads * 0.5 * (-1 + GAMMA * 3)).tolist())
    assert second[:, 0, 1].tolist() == pytest.approx((~heads * 0.5 * (-1 + GAMMA * 1)).tolist())


def test_counting_visits_gives_sample_averages():
    results = run(QLearning(policy=EpsilonGreedy(0.5), alpha=1, visit_power=1), Bandit(3), 60)
    assert weights_of(results)[0] == pytest.approx(
        results.episodes.groupby("action")["return"].mean().to_numpy()
    )


@pytest.mark.parametrize("kind", [Sarsa, QLearning, ActorCritic])
def test_lambda_0_is_the_one_step_rule_and_one_hot_features_are_the_table(kind):
    settings = {"alpha": ALPHA, "gamma": GAMMA}
    table = run(kind(**settings))
    steps, eye = episodes_of(table), np.eye(9)
    plain = (
        td_loop(steps, eye, 0, False)[0][:, None]
        if kind is ActorCritic
        else action_value_loop(kind, steps, eye, 0, False)
    )
    assert weights_of(table) == pytest.approx(plain, abs=1e-12)
    assert weights_of(run(kind(Lookup(eye), lam=1e-300, **settings))) == pytest.approx(plain, abs=1e-12)


def test_expected_sarsa_without_exploration_is_q_learning():
    first, second = (weights_of(run(kind(policy=EpsilonGreedy(0)))) for kind in (ExpectedSarsa, QLearning))
    assert first == pytest.approx(second, abs=1e-12)


def test_td_1_is_monte_carlo_where_no_state_repeats():
    corridor, right = Maze(text="S....G"), [0, 1, 0, 0]
    first, second = (
        weights_of(run(x, corridor)) for x in (TD(lam=1, odds=right), MonteCarlo(alpha=0.1, odds=right))
    )
    assert first == pytest.approx(second, abs=1e-12)
    assert first[0, 0] < -3


def random_mdp(seed):
    random = np.random.default_rng(seed)
    return ArrayMDP(random.dirichlet([1] * 6, (6, 3)), random.random((6, 3)), terminal=[5])


@pytest.mark.parametrize("kind", [Sarsa, ExpectedSarsa, QLearning, DoubleQ, TD, MonteCarlo])
def test_learners_approach_the_exact_solution_of_random_mdps(kind):
    """Off-policy learners reach Q*, and on-policy ones the values of the policy that they end with."""
    policy = None if kind in (TD, MonteCarlo) else EpsilonGreedy(0.5)  # a predictor's odds are all equal
    agent = kind(policy=policy, alpha=1.0, gamma=0.8, visit_power=0.8)
    for env in map(random_mdp, range(2)):
        survey = Survey(dopatorch.train(agent, env, episodes=60_000, engine="fused").learner(0))
        own = exact.evaluate_policy(env.model, survey.policies()[0], 0.8)
        learnt, truth = survey.agent.value.table[0].numpy(), exact.action_values(env.model, own, 0.8)
        if kind in (TD, MonteCarlo):
            truth = own[:, None]
        if kind in (QLearning, DoubleQ):
            truth = exact.value_iteration(env.model, 0.8).action_values
        assert learnt == pytest.approx(truth, abs=0.05)


def test_an_actor_that_is_slower_than_its_critic_approaches_the_optimum_of_random_mdps():
    agent = ActorCritic(alpha=0.01, beta=0.003, gamma=0.8)
    for env in map(random_mdp, range(2)):
        survey = Survey(dopatorch.train(agent, env, seeds=16, episodes=60_000, engine="fused").run.cohorts[0])
        own = survey.evaluate(survey.policies()).mean(0)
        assert survey.values().mean(0) == pytest.approx(own, abs=0.05)
        assert own == pytest.approx(exact.value_iteration(env.model, 0.8).values, abs=0.05)


class Work(TorchDispatchMode):
    """Counts the numbers that operators write. A view writes none, and a scatter only its own."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if "scatter" in operator.__name__ and operator._schema.is_mutable:
            self.count += args[2].numel()
        elif not operator.is_view:
            read = [] if operator.__name__.startswith(("gather", "index", "new_")) else args
            self.count += sum(x.numel() for x in (result, *read) if isinstance(x, torch.Tensor))
        return result


def work_of_a_step(agent, side):
    env = Maze(text=["S" + "." * (side - 1)] + ["." * side] * (side - 2) + ["." * (side - 1) + "G"])
    learner = populate(Simulation(agent.replace(), env), [0])
    learner.begin_episode()
    with Work() as work:
        learner.step()
    return work.count


@pytest.mark.parametrize("kind", AGENTS)
def test_a_step_costs_the_same_in_a_large_maze(kind):
    assert work_of_a_step(kind(), 10) == work_of_a_step(kind(), 100)
    assert work_of_a_step(kind(Tiles(tiles=5)), 10) == work_of_a_step(kind(Tiles(tiles=50)), 100)


@pytest.mark.parametrize("kind", [Sarsa, ExpectedSarsa, QLearning, ActorCritic, TD])
def test_a_step_with_traces_costs_by_their_length(kind):
    short, long = kind(lam=0.5), kind(lam=0.9)
    assert work_of_a_step(long, 30) == work_of_a_step(long, 100) > work_of_a_step(short, 100)


@pytest.mark.parametrize(
    ("make", "env", "message"),
    [
        (lambda: Sarsa(Fourier(), lam=0.5, trace="replacing"), SMALL, "needs features that are 0 or 1"),
        (lambda: TD(RadialBasis(), lam=0.5, trace="replacing"), SMALL, "needs features that are 0 or 1"),
        (lambda: ActorCritic(Fourier(), lam=0.5, trace="replacing"), SMALL, "needs features that are 0 or 1"),
        (lambda: Sarsa(Fourier(), update="toward_target"), SMALL, "never negative"),
        (lambda: Sarsa(Fourier(), value=Linear(normalise=True)), SMALL, "never negative"),
        (lambda: Sarsa(Tiles()), Bandit(), "needs states that lie in space"),
        (lambda: Sarsa(policy=Straightening()), MountainCar(), "directions in a plane"),
        (lambda: Sarsa(policy=Logistic()), Bandit(2), "a number for each action"),
        (lambda: TD(policy=Gaussian()), Reach(), "a number for each action"),
        (lambda: DoubleQ(lam=0.5), SMALL, "neither lam"),
        (lambda: MonteCarlo(visits="first"), MountainCar(), "needs a finite task"),
        (lambda: TD(odds=[1, 1]), SMALL, r"shape \(4,\) or \(9, 4\)"),
        (lambda: TD(odds=[1, 1, 0, 1], target=[1, 1, 1, 1]), SMALL, "takes action 2 .* behaviour never"),
        (lambda: TD(policy=Straightening(), target=[1, 1, 1, 1]), SMALL, "no memory"),
    ],
)
def test_a_combination_that_makes_no_sense_says_why(make, env, message):
    with pytest.raises(SettingError, match=message):
        Simulation(make(), env.replace())


@pytest.mark.parametrize(
    "agent",
    [
        ExpectedSarsa(Coarse(), lam=0.5, visit_power=0.7),
        DoubleQ(Tiles(), visit_power=1),
        TD(Fourier(), lam=0.5, target=[1, 2, 0, 1]),
        MonteCarlo(visits="first", visit_power=1),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_an_agent_fuses(agent):
    assert_fused_equals_eager(agent, SMALL.replace(bumps="illegal"))


FEATURES = [OneHot, Coarse, Tiles, Fourier, RadialBasis, functools.partial(PlaceCells, 40)]


@pytest.mark.slow
@pytest.mark.parametrize("policy", [EpsilonGreedy, Gibbs, Straightening])
@pytest.mark.parametrize("features", FEATURES, ids=lambda make: type(make()).__name__)
@pytest.mark.parametrize("kind", AGENTS)
def test_every_agent_fuses_with_every_feature_map_and_policy(kind, features, policy):
    assert_fused_equals_eager(kind(features(), policy(), alpha=0.01), Gridworld687(), steps=16)
    traces = {} if kind in (DoubleQ, MonteCarlo) else {"lam": 0.5}
    assert_fused_equals_eager(kind(features(), policy(), alpha=0.01, **traces), Arena(), steps=16)
