"""Paired differences, and the figures that compare agents."""

import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import dopatorch
from dopatorch.analysis.comparison import Comparison, Objective
from dopatorch.analysis.figures import panels
from dopatorch.analysis.figures.limits import past_the_start
from dopatorch.analysis.statistics import paired_interval, with_interval
from dopatorch.errors import SettingError
from dopatorch.studies import curves, sweeps

PEAKS = {"sarsa": (0.2, -20), "q_learning": (0.8, -50), "expected_sarsa": (0.5, -10)}
ALPHAS = [0.1, 0.2, 0.5, 0.8, 1.0]


def study(seeds=6, **more):
    """Each agent's score is a parabola in alpha, plus the seed's number."""
    keys = {"agent": PEAKS, "agent.alpha": ALPHAS, **more, "seed": range(seeds)}
    learners = pd.DataFrame(itertools.product(*keys.values()), columns=list(keys)).assign(status="finished")
    best, height = np.array([PEAKS[name] for name in learners.agent]).T
    learners["final_return"] = height - 20 * (learners["agent.alpha"] - best) ** 2 + learners.seed
    return learners


def compared(learners):
    keys = list(learners.columns[: learners.columns.get_loc("seed")])
    return Comparison(learners, keys, Objective(), "return, last 5 episodes")


@pytest.mark.parametrize("seeds", [2, 5, 30])
def test_a_paired_interval_covers_the_true_difference_whatever_the_seeds_share(seeds):
    shared, first, second = np.random.default_rng(seeds).normal(size=(3, seeds, 20_000))
    _, low, high = paired_interval(3 + 10 * shared + first, 10 * shared + 2 * second)
    assert ((low < 3) & (high > 3)).mean() == approx(0.95, abs=0.006)


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (0.05, 0), (0.1, 0.1), (0.4, 0.1), (0.7, 0.05)])
@pytest.mark.parametrize("seeds", [5, 10, 40])
def test_a_paired_interval_covers_a_difference_of_shares(seeds, wins, losses):
    luck = np.random.default_rng(seeds).random((seeds, 5000))
    _, low, high = paired_interval(luck < wins, luck > 1 - losses)
    assert ((low <= wins - losses) & (wins - losses <= high)).mean() > 0.93


def test_the_difference_of_two_agents_best_settings_is_not_flattered_by_picking():
    """All settings are equally good, but one agent has thirty tries and the other one."""
    random = np.random.default_rng(0)
    settings = [("many", k) for k in range(30)] + [("one", 0)]
    rows = [(*setting, seed) for setting in settings for seed in range(10)]
    learners = pd.DataFrame(rows, columns=["agent", "agent.x", "seed"]).assign(status="finished")
    draws = (learners.assign(final_return=random.normal(size=len(rows))) for _ in range(60))
    found = pd.DataFrame(compared(each).difference("many", "one") for each in draws)
    assert set(found.seeds) == {5}
    assert abs(found["mean"].mean()) < 0.25  # on all the seeds it would be 0.65
    assert ((found.low < 0) & (found.high > 0)).mean() > 0.85


def test_a_difference_pairs_by_seed_and_not_by_row():
    learners = study()
    learners["final_return"] += np.random.default_rng(0).normal(size=len(learners))
    chosen = learners[learners["agent.alpha"] == 0.5].set_index(["agent", "seed"]).final_return
    learners = learners[(learners.agent != "sarsa") | (learners.seed > 0)].sample(frac=1, random_state=0)
    found = compared(learners).difference({"agent": "sarsa", "agent.alpha": 0.5}, "q_learning, alpha=0.5")
    test = stats.ttest_rel(chosen["sarsa"][1:], chosen["q_learning"][1:])
    assert (found.low, found.high, found.seeds) == approx((*test.confidence_interval(), 5))


def test_a_difference_says_what_it_leaves_out_and_has_no_figure_for_never(caplog):
    learners = study()
    learners.loc[0, ["final_return", "status"]] = np.nan, "overflowed"
    learners.loc[learners.seed.eq(1) & learners["agent.alpha"].eq(1), "final_return"] = np.inf
    comparison = compared(learners)
    found = comparison.difference("sarsa, alpha=0.1", "sarsa, alpha=0.2")
    assert (found.mean, found.seeds, found.left_out) == approx((-0.2, 5, 1))
    assert "left out" in caplog.text
    assert np.isnan(comparison.difference("sarsa, alpha=1", "q_learning, alpha=1").mean)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (({"agent.alhpa": 0.1}, "sarsa"), "did you mean 'agent.alpha'"),
        (({"agent.alpha": 0.3}, "sarsa"), "can be 0.1, 0.2, 0.5"),
        (("sarsaa", "sarsa"), "did you mean 'sarsa'"),
        ((0, 1), "a name or a dict"),
        (("sarsa", "q_learning", "final_retrn"), "did you mean 'final_return'"),
    ],
)
def test_a_difference_names_what_it_cannot_find(arguments, complaint):
    with pytest.raises(SettingError, match=complaint):
        compared(study()).difference(*arguments)


def test_results_give_the_same_difference_in_memory_and_from_files(tmp_path):
    results = dopatorch.experiment("sarsa_vs_q", "seeds=4", "episodes=10", "figures=[]")
    scores = results.learners.set_index("condition").mean_return
    test = stats.ttest_rel(scores["SARSA"], scores["Q-learning"])
    found = results.difference("SARSA", {"condition": "Q-learning"}, "mean_return")
    assert (found.low, found.high) == approx(test.confidence_interval())
    results.save(tmp_path)
    assert dopatorch.load(tmp_path).difference("SARSA", "Q-learning", "mean_return") == found
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert with_interval(*results.difference("SARSA", "Q-learning")[:3]) in page
    assert "return, all 10 episodes" in page


def test_each_agent_has_a_sensitivity_curve_and_its_best_learning_curve():
    comparison = compared(study())
    (axes,) = sweeps.sensitivity(comparison).figure.axes
    assert [line.get_label() for line in axes.lines] == list(PEAKS)
    assert axes.get_ylabel() == "Return, last 5 episodes"
    for line, (best, height) in zip(axes.lines, PEAKS.values()):
        assert line.get_xydata() == approx(
            np.array([(x, height + 2.5 - 20 * (x - best) ** 2) for x in ALPHAS])
        )
    plate = sweeps.best_curves(comparison, "return", lambda rows: np.tile(rows[["final_return"]], 3))
    names = [f"{name}, alpha={best}" for name, (best, _) in PEAKS.items()]
    assert [line.get_label() for line in plate.figure.axes[0].lines] == names
    assert set(names) <= set(comparison.table(2)[1].setting)


def test_parts_from_python_go_by_their_classes_unless_two_share_one():
    calls = {
        "sarsa": "Sarsa(lam=0.5)",
        "q_learning": "QLearning(policy=Softmax())",
        "expected_sarsa": "Other",
    }
    assert list(compared(study().replace(calls)).rivals) == ["Sarsa", "QLearning", "Other"]
    calls["q_learning"] = "Sarsa(lam=0.9)"
    assert list(compared(study().replace(calls)).rivals) == list(calls.values())


def test_each_agent_has_a_heat_map_and_one_that_lacks_a_key_a_level_line():
    learners = study(**{"agent.lam": [0, 0.9]})
    learners.loc[learners.agent == "q_learning", "agent.lam"] = np.nan
    comparison = compared(learners)
    titles = [axes.get_title() for axes in sweeps.heat_maps(comparison).figure.axes]
    assert titles == ["sarsa", "expected_sarsa", ""]  # the last is the colour bar
    figure, _ = sweeps.sensitivity(comparison)
    level = figure.axes[1].lines[1]
    (key,) = (line for line in figure.legends[0].legend_handles if line.get_label() == "q_learning")
    assert (level.get_color(), list(level.get_ydata())) == (key.get_color(), [-47, -47])


def test_one_dreadful_setting_is_marked_at_the_edge_of_the_axis():
    learners = study()
    learners.loc[learners.agent.eq("sarsa") & learners["agent.alpha"].eq(1), "final_return"] = -5000
    plate = sweeps.sensitivity(compared(learners))
    (axes,) = plate.figure.axes
    low, high = axes.get_ylim()
    assert -100 < low < -57.3 < -7.5 < high < 5
    marks = np.concatenate([line.get_xydata() for line in axes.lines if line.get_marker() == "v"])
    assert marks.tolist() == [[1, low]]
    assert "off the axis" in plate.caption


def test_the_axis_keeps_every_agent_and_the_slopes_of_a_plateau():
    for scores, key in [([-24.5, -25.2, -440], "agent"), ([-20, -20.1, -20.2, -20.1, -45], "agent.alpha")]:
        learners = pd.DataFrame({key: list("abcde"[: len(scores)]), "seed": 0, "final_return": scores})
        (axes,) = sweeps.sensitivity(compared(learners.assign(status="finished"))).figure.axes
        assert axes.get_ylim()[0] < min(scores)


@pytest.mark.parametrize("sign", [1, -1])
def test_only_a_start_that_flattens_the_rest_is_left_off_the_axis(sign):
    episodes = np.arange(200)
    steep = sign * (20 + 1000 * np.exp(-episodes / 3))
    for curve, is_cut in [(steep, True), (np.roll(steep, 100), False), (episodes, False), (0 * steep, False)]:
        _, (axes,) = panels()
        axes.plot(episodes, curve, episodes, curve)
        assert bool(past_the_start(axes)) == is_cut
        low, high = axes.get_ylim()
        assert low < curve[20:].min() <= curve[20:].max() < high
        assert (high - low < 20) == (is_cut or not curve.any())


def test_a_curve_on_its_own_keeps_its_learning_and_loses_only_its_first_episodes():
    curve = 20 + 200 * np.exp(-np.arange(300) / 10)
    _, (axes,) = panels()
    (line,) = axes.plot(curve)
    assert not past_the_start(axes)
    line.remove()
    axes.plot([2000, *curve])
    assert "2,000" in past_the_start(axes)
    assert curve[6] < axes.get_ylim()[1] < 220


def test_the_default_curves_drop_a_constant_panel():
    results = dopatorch.train(dopatorch.agents.Sarsa(), dopatorch.envs.Bandit(), seeds=2, episodes=5)
    assert [axes.get_ylabel() for axes in curves.learning(results).figure.axes] == ["Return"]


@pytest.mark.parametrize(
    ("levels", "scale"),
    [
        ([100, 215, 464, 1000], "log"),
        ([0.01, 1], "linear"),
        (np.linspace(0.01, 1, 9), "linear"),
        (np.random.default_rng(0).uniform(0, 0.3, 50), "linear"),
        (np.exp(np.random.default_rng(0).uniform(-5, 0, 50)), "log"),
    ],
)
def test_a_sweep_is_drawn_on_the_scale_that_spreads_it_evenly(levels, scale):
    rows = pd.DataFrame({"agent.x": np.repeat(levels, 2), "seed": [0, 1] * len(levels)})
    rows = rows.assign(final_return=rows.seed + 1.0, status="finished")
    figure, caption = sweeps.sensitivity(Comparison(rows, ["agent.x"], Objective()))
    assert figure.axes[0].get_xscale() == scale
    assert ("confidence intervals" in caption) == bool(figure.axes[0].collections)
