"""What recurrent networks learn, on seeds that no setting was tuned on."""

import math
import random

import numpy as np
import pytest

import dopatorch
from dopatorch.agents import TD
from dopatorch.envs import BanditSessions, VariableDelay
from dopatorch.nn import Raw
from dopatorch.studies.memory import belief_errors

FRESH = "seed=1000"
ODDS = {k: math.exp(-((k - 10) ** 2) / 12.5) for k in range(6, 15)}
CHANCES = {k: x / sum(ODDS.values()) for k, x in ODDS.items()}


def belief_td(p, trials=30_000):
    """TD(0) on an observer's beliefs, by a scalar loop. Returns the mean δ at a reward for each delay."""
    draw = random.Random(0)
    beliefs = [
        p * s / (p * s + 1 - p) for s in (sum(CHANCES[j] for j in CHANCES if j > k) for k in range(14))
    ]
    weights = [0.0] * 14
    waiting = 0.0
    errors = {k: [] for k in CHANCES}
    for trial in range(trials):
        alpha = 0.1 * (1 - trial / trials) ** 2
        while draw.random() > 1 / 65:
            waiting += alpha * (0.98 * waiting - waiting)
        waiting += alpha * (0.98 * (beliefs[0] * weights[0] + (1 - beliefs[0]) * waiting) - waiting)
        paid = draw.random() < p
        delay = draw.choices(list(CHANCES), list(CHANCES.values()))[0] if paid else 14
        for k in range(delay):
            value = beliefs[k] * weights[k] + (1 - beliefs[k]) * waiting
            if k + 1 == delay:
                delta = paid + 0.98 * waiting - value
            else:
                delta = 0.98 * (beliefs[k + 1] * weights[k + 1] + (1 - beliefs[k + 1]) * waiting) - value
            weights[k] += alpha * delta * beliefs[k]
            waiting += alpha * delta * (1 - beliefs[k])
        if paid and trial > 0.7 * trials:
            errors[delay].append(delta)
    return np.array([np.mean(each) for each in errors.values()])


@pytest.mark.parametrize(("p", "published"), [(1.0, [0.118, 0.044, 0]), (0.9, [0.210, 0.201, 0.700])])
def test_the_ideal_observers_errors_are_those_that_td_on_beliefs_reaches(p, published):
    ideal = belief_errors(p, 1 / 65, 0.98)
    assert ideal[::4] == pytest.approx(published, abs=1e-3)
    assert belief_td(p) == pytest.approx(ideal, abs=0.04)


def test_rewards_follow_cues_at_the_stated_delays():
    run = {"episodes": 1, "max_steps": 200_000, "record": {"seeds": 1}}
    trace = dopatorch.train(TD(Raw(), alpha=0.01), VariableDelay(), **run).trace
    cues = np.flatnonzero(trace.cue)
    rewards = np.flatnonzero(trace.reward)
    delays = rewards - cues[np.searchsorted(cues, rewards) - 1]
    assert len(rewards) / len(cues) == pytest.approx(0.9, abs=0.02)
    assert np.bincount(delays) / len(delays) == pytest.approx(
        [CHANCES.get(k, 0) for k in range(15)], abs=0.025
    )
    assert np.diff(cues).mean() == pytest.approx(65 + 0.9 * 10 + 0.1 * 14, rel=0.06)


def test_chance_has_a_regret_of_a_quarter_for_each_pull():
    results = dopatorch.train(TD(Raw(), alpha=0.01), BanditSessions(20), episodes=4000)
    assert results.table("regret").mean() == pytest.approx(5, abs=0.2)
    assert results.table("return").mean() == pytest.approx(10, abs=0.2)


@pytest.mark.slow
def test_a_value_rnn_comes_to_have_the_errors_of_belief_state_td():
    learners = dopatorch.experiment("value_rnn", FRESH).learners
    errors = learners.groupby("env.probability")[["early_error", "middle_error", "late_error"]].mean()
    for p in (1.0, 0.9):
        assert errors.loc[p].to_numpy() == pytest.approx(belief_td(p)[::4], abs=0.08)
    certain = learners["env.probability"] == 1
    assert (learners.late_error < learners.early_error)[certain].all()
    assert (learners.late_error > learners.early_error + 0.2)[~certain].all()


def best_possible(pulls):
    """Each pull tells as much as any other, so the best choice is the arm that most of them speak for."""
    p = np.linspace(0.5, 1, 2001)
    wins = sum(math.comb(pulls, k) * p**k * (1 - p) ** (pulls - k) for k in range(pulls // 2 + 1, pulls + 1))
    return wins.mean()


@pytest.mark.slow
def test_a_meta_learner_adapts_with_its_weights_frozen_nearly_as_well_as_is_possible():
    learners = dopatorch.experiment("meta_rl", FRESH).learners
    informed = learners[learners["features.feedback"]]
    assert informed.first_pull.mean() == pytest.approx(0.5, abs=0.04)
    assert informed.last_pull.min() > 0.8
    assert informed.last_pull.mean() == pytest.approx(best_possible(29), abs=0.05)
    assert learners[~learners["features.feedback"]].last_pull.mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.slow
def test_a_memory_solves_the_maze_whose_corridors_feel_alike():
    steps = dopatorch.experiment("partial_observability", FRESH).learners.groupby("condition").final_steps
    assert steps.quantile(0.9)["Walls, A2C with a GRU"] < 2 * 22  # the shortest path has 22
    assert steps.min()[["Walls", "Walls, A2C"]].min() > 5 * 22
