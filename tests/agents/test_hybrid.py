import numpy as np
import pytest
import torch
from scipy import stats
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import Hybrid
from dopatorch.core import populate
from dopatorch.envs import Bandit, TwoStep
from dopatorch.errors import SettingError
from dopatorch.studies.two_step import stays

STAYING = {
    0.0: [0.908, 0.904, 0.567, 0.580],
    0.5: [0.783, 0.700, 0.449, 0.555],
    1.0: [0.657, 0.445, 0.445, 0.651],
}


def test_stay_probabilities_tell_the_learners_apart_and_earnings_do_not():
    results = dopatorch.train(
        Hybrid(), TwoStep(), seeds=2000, grid={"agent.w": list(STAYING)}, engine="fused"
    )
    episodes = results.episodes.assign(rewarded=results.episodes["return"] > 0)
    point = episodes.learner // 2000
    pooled = stays(episodes, episodes.learner).groupby(point).mean()
    np.testing.assert_allclose(pooled, list(STAYING.values()), atol=0.015)
    np.testing.assert_allclose(episodes["return"].groupby(point).mean(), 0.536, atol=0.005)
    assert episodes.common.mean() == pytest.approx(0.7, abs=0.002)


@pytest.mark.parametrize("drift", [0.025, 3.0])
def test_reflected_odds_stay_uniform_between_the_limits(drift):
    env = populate(TwoStep(drift=drift), range(2000))
    for _ in range(50):
        before = env.odds.clone()
        env.end_episode()
    assert stats.kstest(env.odds.flatten(), "uniform", (0.25, 0.5)).pvalue > 0.001
    if drift < 1:
        inside = (before - 0.5).abs() < 0.15
        assert (env.odds - before)[inside].std().item() == pytest.approx(drift, rel=0.05)


def test_the_second_stage_pays_by_the_odds_of_its_state_and_choice():
    env = populate(TwoStep(common=1.0), range(4))
    env.odds.copy_(torch.eye(4))
    env.reset()
    first = env.step(torch.tensor([0, 0, 1, 1]))
    second = env.step(torch.tensor([0, 1, 0, 0]))
    assert (first.observation.state.tolist(), first.reward.tolist()) == ([1, 1, 2, 2], [0] * 4)
    assert (second.observation.state.tolist(), second.reward.tolist()) == ([3, 4, 5, 5], [1, 1, 1, 0])
    assert second.terminated.all()
    assert not first.terminated.any()


def test_it_fuses():
    assert_fused_equals_eager(Hybrid(alpha2=0.3, lam=0.6, perseveration=0.4, form="hbayesdm"), TwoStep())


def test_other_tasks_are_refused():
    with pytest.raises(SettingError, match="Hybrid needs the two-step task"):
        dopatorch.train(Hybrid(), Bandit(arms=2))
