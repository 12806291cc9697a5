"""Belief states, average reward, ramps, opponent actors and associability, against closed forms."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from support import assert_fused_equals_eager

import dopatorch
from dopatorch import agents, envs, nn
from dopatorch.analysis.contingency import contingency
from dopatorch.core import Observation, Task, Transition, populate
from dopatorch.envs.hidden_state import starkweather_chances
from dopatorch.errors import SettingError
from dopatorch.studies.memory import belief_errors

FUSED = {"engine": "fused", "threads": 1}
DELAYS = envs.Conditioning("A+(jitter=4, sd=2.5) ...", steps=15, cue_at=0, interval=10, iti=65.0)
BRIEF = envs.Conditioning("AB+, A+(at=2|4) ...", 6, 1, 2, 0.7, iti=3.0, background=0.2, context="box")


def errors_at(table, delays=(6, 10, 14)):
    """The mean over the learners of each one's mean δ at rewards with these delays."""
    means = table.groupby(["reward_at", "learner"]).delta_reward.mean()
    return [means[delay].mean() for delay in delays]


@pytest.mark.parametrize(
    ("p", "true", "learnt"),
    [(1.0, [0.118, 0.044, 0], [0.132, 0.053, 0.025]), (0.9, [0.210, 0.201, 0.700], [0.242, 0.242, 0.810])],
)
@pytest.mark.parametrize("counted", [pytest.param(False, marks=pytest.mark.slow), True])
def test_belief_state_errors_fall_with_the_delay_unless_the_reward_can_be_left_out(p, true, learnt, counted):
    np.testing.assert_allclose(belief_errors(p, 1 / 65, 0.98)[::4], true, atol=0.001)
    beliefs = nn.BeliefState(None if counted else (p * starkweather_chances()[1:]).tolist())
    run = {"seeds": 100, "total_steps": 120_000} | FUSED
    table = dopatorch.train(agents.NeuronalTD(beliefs), DELAYS.replace(probability=p), **run).episodes
    late = table[table.rewarded & (table.groupby("learner").steps.cumsum() > 60_000)]
    np.testing.assert_allclose(errors_at(late), learnt, atol=0.02)


def test_counted_beliefs_are_the_share_of_waits_that_ended_in_a_later_reward():
    env = envs.Conditioning("300 A+(at=2|5, p=0.6), 200 B+(at=3)", 8, 0, iti=4.0)
    results = dopatorch.train(agents.NeuronalTD(nn.BeliefState(length=5)), env, **FUSED)
    features = results.learner(0).agent.features
    trials = results.episodes.query("trial_type == 0")
    later = [(trials.rewarded & (trials.reward_at > k)).sum() for k in range(5)]
    assert features.later[0].tolist() == [later, [200, 200, 200, 0, 0]]
    assert features.never[0].tolist() == [(~trials.rewarded).sum(), 0]


@pytest.mark.slow
@pytest.mark.parametrize(("p", "true"), [(1.0, [0.952, 0.828, 0.952]), (0.9, [0.957, 0.846, 0.957])])
def test_an_episodic_serial_compound_is_surprised_by_one_less_the_chance_of_a_delay(p, true):
    env = envs.Conditioning("12000 A+(jitter=4, sd=2.5)", steps=16, cue_at=0, interval=10, probability=p)
    found = []
    for seed in range(0, 640, 64):  # in batches, to spare memory. The standard error is under 0.0002.
        table = dopatorch.train(agents.NeuronalTD(alpha=0.02), env, seed=seed, seeds=64, **FUSED).episodes
        found.append(errors_at(table[(table["return"] > 0) & (table.episode > 1500)]))
    np.testing.assert_allclose(np.mean(found, 0), true, atol=0.001)


@pytest.mark.parametrize("iti", [None, 2.0])
def test_beliefs_count_no_probe_and_every_other_trial(iti):
    env = envs.Conditioning("2 A+; A-; 3 A?; A-; A?; A+", 6, 0, 3, iti=iti)
    features = (
        dopatorch.train(agents.NeuronalTD(nn.BeliefState()), env, engine="eager").learner(0).agent.features
    )
    assert features.later[0, 0].tolist() == [3, 3, 3, 0, 0, 0]
    assert features.never[0, 0] == 2


def test_given_chances_are_not_replaced_by_those_of_the_run_that_is_started_from():
    run = {"episodes": 1, "engine": "eager"}
    first = dopatorch.train(agents.NeuronalTD(nn.BeliefState([0.5, 0.5])), BRIEF, **run)
    second = dopatorch.train(agents.NeuronalTD(nn.BeliefState([0.25, 0.25])), BRIEF, init_from=first, **run)
    assert second.learner(0).agent.features.later[0, 0].tolist() == [0.5, 0.25]


def test_a_context_is_not_blurred():
    env = envs.Conditioning("5 A(for=1)+", 6, 0, 3, context="box")
    run = {"engine": "eager", "record": {"seeds": 1}}
    trace = dopatorch.train(agents.SensoryFeedback(corrected=False), env, **run).trace
    value = trace.value.to_numpy()
    quiet = np.flatnonzero((trace.step == 5) & (trace.episode == 4))[0]
    assert value[quiet - 1] > 0.1
    assert trace.delta[quiet] == pytest.approx((0.9 - 1) * value[quiet - 1], abs=1e-6)


@pytest.mark.parametrize("agent", [agents.AverageRewardTD(), agents.AverageRewardSarsa()])
def test_on_a_ring_the_average_reward_is_its_rate_and_values_rise_by_it(agent):
    ring = envs.ArrayMDP(np.roll(np.eye(10), 1, 1)[:, None], np.eye(10)[9][:, None], start=0, continuing=True)
    learnt = dopatorch.train(agent, ring, episodes=20, max_steps=1000, **FUSED).learner(0).agent
    assert float(learnt.reward_rate) == pytest.approx(0.1, abs=0.001)
    np.testing.assert_allclose(np.diff(learnt.value.table[0, :, 0]), 0.1, atol=0.001)


def test_average_reward_sarsa_takes_the_loop_that_pays_more_for_each_step():
    moves = np.zeros((5, 2, 5))
    moves[0, 0, 0] = moves[0, 1, 1] = 1
    moves[[1, 2, 3, 4], :, [2, 3, 4, 0]] = 1
    rewards = np.zeros((5, 2))
    rewards[0, 0] = 0.2
    rewards[4] = 2.0
    loops = envs.ArrayMDP(moves, rewards, start=0, continuing=True)
    results = dopatorch.train(agents.AverageRewardSarsa(), loops, episodes=20, record={"seeds": 1}, **FUSED)
    rate = (0.05 * 0.2 + 0.95 * 2) / (0.05 + 0.95 * 5)
    assert results.trace.query("episode == 19").reward_rate.mean() == pytest.approx(rate, abs=0.005)


def test_in_conditioning_the_average_reward_is_its_rate_and_needs_intervals():
    env = envs.Conditioning("2000 A+", steps=11, cue_at=0, interval=10, iti=10.0)
    results = dopatorch.train(agents.AverageRewardNeuronalTD(eta=0.001), env, **FUSED)
    assert float(results.learner(0).agent.reward_rate) == pytest.approx(1 / 20, abs=0.005)
    with pytest.raises(SettingError, match="never starts afresh"):
        dopatorch.train(agents.AverageRewardNeuronalTD(), env.replace(iti=None))


def test_feedback_makes_a_ramp_and_nothing_else_does():
    results = dopatorch.experiment("feedback_ramp", "engine=fused", "threads=1", "record.episodes=[-1]")
    delta, value = (results.trace[name].to_numpy().reshape(3, 50) for name in ("delta", "value"))
    np.testing.assert_allclose(delta[0, [21, 31, 41]], [0.0010, 0.0030, 0.0086], atol=0.0001)
    np.testing.assert_allclose(delta[0, 1:], 0.0512 * value[0, :-1], atol=0.0001)
    np.testing.assert_allclose(delta[1:, [21, 31, 41]], 0, atol=0.0001)


@pytest.mark.parametrize("after", [1.0, 3.0])
def test_feedback_follows_a_plain_loop(after):
    env = envs.Conditioning("30 A+", steps=12, cue_at=0, interval=11)
    run = {"dtype": "float64", "engine": "eager", "record": {"seeds": 1, "episodes": [-1]}}
    trace = dopatorch.train(agents.SensoryFeedback(alpha=0.5, after=after), env, **run).trace
    lags = np.arange(12) - np.arange(12)[:, None]
    narrow, wide = (softmax(-((lags / sigma) ** 2) / 2, axis=1) for sigma in (after, 3.0))
    inflation = np.exp(np.log(0.9) ** 2 * (9 - after**2) / 2) - 1
    weight = np.zeros(12)
    delta = np.zeros(11)
    for tau in np.tile(np.arange(11), 30):
        value = narrow[tau] @ weight
        delta[tau] = (1 if tau == 10 else 0.9 * wide[tau + 1] @ weight) - value
        weight += 0.5 * (delta[tau] - inflation * value) * narrow[tau]
    np.testing.assert_allclose(trace.delta[1:], delta, atol=1e-9)


def forced(agent, actions, rewards):
    """Learners that were made to take these actions, and got these rewards (trials, learners)."""
    bandit = envs.Bandit(arms=3)
    agent.build(Task(bandit.observations, bandit.actions, 1))
    learners = populate(agent, range(rewards.shape[1]))
    here = Observation(torch.zeros(rewards.shape[1], dtype=torch.int64))
    learners.begin_episode(here)
    for action, reward in zip(actions, rewards):
        learners.learn(Transition(here.state + action, reward, here, here.state == 0))
    return learners


def test_opponent_actors_by_hand():
    learner = forced(agents.OpAL(), [0, 0, 0], torch.tensor([[1.0], [0.0], [1.0]]))
    found = [float(each.table[0, 0, 0]) for each in (learner.value, learner.go, learner.no_go)]
    np.testing.assert_allclose(found, [0.5455, 1.0424, 0.9516], atol=0.0001)


def test_dopamine_at_choice_trades_choosing_the_best_against_avoiding_the_worst():
    actions = np.repeat([0, 1, 2], 100)
    paid = np.random.default_rng(0).random((300, 20_000)) < np.array([0.8, 0.5, 0.2])[actions, None]
    learners = forced(agents.OpAL(policy=nn.Gibbs(5.0)), actions.tolist(), torch.tensor(paid).float())
    for level, expected in {-0.5: (0.869, 0.917), 0.0: (0.897, 0.895), 0.5: (0.918, 0.867)}.items():
        learners.dopamine.fill_(level)
        odds = learners.probabilities()
        better = odds[:, :2] / (odds[:, :2] + odds[:, 1:])
        np.testing.assert_allclose(better.mean(0), expected, atol=0.01)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (agents.RescorlaWagner(0.3), [0.3, 0.3, 0.4999, 0.0141, 0.4999]),
        (agents.Kalman(), [1 / 2, 1 / 12, 10 / 21, 10 / 131, 10 / 131]),
        (agents.PearceHall(), [0.3, 0.0085, 0.4904, 0.0750, 0.4904]),
        (agents.Mackintosh(), [0.15, 0.15, 0.8031, 0.2965, 0.8031]),
    ],
)
def test_associability_on_latent_inhibition_and_both_kinds_of_blocking(agent, expected):
    designs = ["A+; A?", "10 A-; A+; A?", "10 AB+; B?", "10 A+; 10 AB+; B?", "10 AB+; 10 A+; B?"]
    env = envs.Conditioning(steps=3, cue_at=1, interval=1)
    table = dopatorch.train(agent, env, grid={"env.design": designs}, engine="eager").episodes
    np.testing.assert_allclose(table.query("probe").prediction, expected, atol=0.0001)


def test_kalman_is_bayesian_regression_and_a_probe_leaves_its_doubt_alone():
    env = envs.Conditioning("9 A+(size=1|3), 7 AB+(p=0.5), 5 BC-, 4 C?", steps=3, cue_at=1, interval=1)
    results = dopatorch.train(agents.Kalman(prior=2.0, noise=0.5), env, dtype="float64", engine="eager")
    trials = results.episodes.query("not probe")
    x = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1]])[trials.trial_type]
    covariance = np.linalg.inv(np.eye(3) / 2 + x.T @ x / 0.5)
    agent = results.learner(0).agent
    np.testing.assert_allclose(agent.covariance[0], covariance, atol=1e-12)
    np.testing.assert_allclose(agent.weight[0, 0], covariance @ x.T @ trials["return"] / 0.5, atol=1e-12)


@pytest.mark.slow
def test_free_rewards_lower_the_response_to_the_cue_more_than_cued_ones():
    designs = ["A+ ...", "A+(background=0.0075) ...", "A+(iti=50), B+(iti=50) ..."]
    env = envs.Conditioning(steps=11, cue_at=0, interval=10, probability=0.75, iti=100.0, context="box")
    agent = agents.NeuronalTD(nn.SerialCompound(10), alpha=0.01, gamma=0.9)
    run = {"seeds": 32, "grid": {"env.design": designs}} | FUSED
    rough = dopatorch.train(agent, env, episodes=6000, **run)
    # A constant α biases the context's value in proportion to it.
    table = dopatorch.train(agent.replace(alpha=0.001), env, episodes=20_000, init_from=rough, **run).episodes
    late = table.query("episode >= 5000 and trial_type == 0")
    found = late.delta_cue.groupby(late.learner // 32).mean()
    np.testing.assert_allclose(found, [0.2446, 0.1959, 0.2294], atol=0.001)


@pytest.mark.parametrize(("extra", "expected"), [(0.0, [0.920, 0.690]), (0.0075, [0.460, 0.690])])
def test_anccr_contingencies_of_poisson_cues(extra, expected):
    random = np.random.default_rng(0)
    found = []
    for _ in range(10):
        cues, free = (random.uniform(0, 4e6, random.poisson(rate * 4e6)) for rate in (0.01, extra))
        rewards = np.append(cues[random.random(len(cues)) < 0.75] + 10, free)
        found.append(contingency(cues, rewards, 4e6, 120))
    np.testing.assert_allclose(np.mean(found, 0), expected, atol=0.01)
    assert found[0].net == pytest.approx(np.mean(found[0]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (agents.NeuronalTD(nn.BeliefState(), lam=0.5), BRIEF),
        (agents.AverageRewardNeuronalTD(nn.Microstimuli(3)), BRIEF),
        (agents.SensoryFeedback(), BRIEF),
        (agents.Kalman(drift=0.1), BRIEF),
        (agents.PearceHall(), BRIEF),
        (agents.Mackintosh(), BRIEF),
        (agents.AverageRewardSarsa(lam=0.5), envs.Gridworld5x5()),
        (agents.OpAL(), envs.ReversalBandit()),
    ],
)
def test_fused_steps_are_the_eager_ones(agent, env):
    assert_fused_equals_eager(agent, env)
