"""Measures are right or missing, whatever the run, and intervals cover what they claim."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from support import events
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import dopatorch
from dopatorch.agents import QLearning
from dopatorch.analysis.comparison import Comparison, Objective
from dopatorch.analysis.figures import band, panels
from dopatorch.analysis.figures.selection import draw_means, example
from dopatorch.analysis.routes import shortest_routes
from dopatorch.analysis.statistics import mean_interval
from dopatorch.analysis.survey import Survey, surveyed
from dopatorch.envs import Arena, Cliff, Maze
from dopatorch.errors import SettingError
from dopatorch.studies import basic, finite, gradients, navigation
from dopatorch.studies.navigation import convergence


@functools.cache
def rats(*overrides):
    return dopatorch.experiment("rat", "seeds=10", "record.seeds=0", *overrides)


def test_rats_that_cannot_learn_never_do_under_a_short_time_limit():
    learners = rats("episodes=100", "max_steps=40", "agent.alpha=0").learners
    assert (learners.learning_time == np.inf).all()
    assert not learners.divergent.any()


def test_a_time_limit_does_not_pass_for_a_short_path():
    learners = rats("episodes=100", "max_steps=10").learners
    assert (learners.learning_time == np.inf).all()


def test_rats_that_start_beside_the_goal_and_cannot_learn_never_do():
    results = rats("episodes=100", "agent.alpha=0", "env.start=[75,110]")
    assert (results.learners.learning_time == np.inf).all()


def test_a_short_run_has_a_window_at_its_end_and_no_divergent_rats():
    results = rats("episodes=50")
    assert not results.learners.divergent.any()
    assert results.learners.final_steps.to_numpy() == approx(results.table("steps")[:, -8:].mean(1))
    assert convergence(results)["final_steps"].label.endswith("last 8 trials")


def test_what_a_very_short_run_cannot_show_is_missing_everywhere(command):
    options = "figures=[]", "objective.measure=learning_time", "+grid.agent.alpha=[0.5,0.7]"
    status, out, _ = command("seeds=4", "episodes=5", *options, "hydra.run.dir=run")
    assert status == 0
    assert "not known" in out
    assert pd.read_parquet("run/learners.parquet").learning_time.isna().all()
    summary = json.loads(Path("run/summary.json").read_bytes())
    assert summary["objective"] is None
    assert [(x["learning_time"], x["learning_time_missing"]) for x in summary["results"]] == [(None, 4)] * 2
    assert summary["measures"]["final_steps"] == "median steps, last 1 trial"


def with_steps(results, steps):
    """The measures of rats that took these steps."""
    tables = results.run.history.tables
    own = dict(tables)
    steps = np.broadcast_to(steps, own["steps"].shape)
    tables.update({"steps": steps, "terminated": steps < 300, "return": 1.0 * (steps < 300)})
    measures = {name: each.values[0] for name, each in convergence(results).items()}
    tables.update(own)
    return measures["learning_time"], measures["divergent"]


@pytest.mark.parametrize(
    ("steps", "time", "divergent"),
    [
        ([200] * 20 + [45] * 280, 30, 0),
        ([200] * 20 + [46] * 230 + [100] * 50, np.inf, 0),
        ([200] * 20 + [20] * 230 + [101] * 50, 29, 1),
        ([200] * 300, np.inf, 1),
        (range(420, 120, -1), np.inf, np.nan),
    ],
    ids=["at the criterion", "just over it", "learns and deteriorates", "stuck", "still improving"],
)
def test_the_standard_arena_has_limits_of_45_and_100_steps(steps, time, divergent):
    assert with_steps(rats(), np.array(steps)) == approx((time, divergent), nan_ok=True)


def test_the_limits_grow_with_the_arena():
    results = rats("env.step_length=[1.5,2.5]", "seeds=1")  # the shortest path takes 53 steps
    assert with_steps(results, np.array([299] * 20 + [120] * 280)) == (30, 0)


def test_the_shortest_route_goes_around_walls_to_the_best_goal_wherever_it_is():
    best = {"centre": (90, 10), "radius": 5, "moves": [{"episode": 2, "to": (10, 70)}]}
    poor = {"centre": (30, 10), "radius": 5, "reward": 0.5}
    walls = [[(50, 0), (50, 40)]]
    arena = Arena((100, 100), walls=walls, start=(10, 10), goals=[poor, best], step_length=(1, 1))
    routes = shortest_routes(arena, 3)
    assert routes.steps == approx([50 + 50 - 5, 50 + 50 - 5, 60 - 5], abs=1)
    assert routes.reward == 1
    assert shortest_routes(Cliff(), 1).steps == [13]


def test_an_untrained_agent_is_told_from_a_trained_one_where_steps_are_free():
    maze = Maze(text="S...G", step_reward=0, goal_reward=1)
    results = dopatorch.train(QLearning(gamma=1), maze, episodes=30, grid={"agent.alpha": [0, 0.5]})
    measures = finite.greedy_return(results)
    assert measures["greedy_return"].values == approx([np.nan, 1], nan_ok=True)
    # A walk that moves each way a quarter of the time takes 2·n·(n + 1) steps to get n cells from a wall.
    assert measures["greedy_steps"].values == approx([40, 4])
    assert surveyed(results, Survey.is_optimal).tolist() == [0, 1]


@pytest.mark.parametrize(("episodes", "window"), [(300, 30), (401, 40), (500, 400)])
def test_the_final_return_is_that_of_a_stated_window_at_the_end(episodes, window):
    results = dopatorch.experiment("cliff", "seeds=2", f"episodes={episodes}")
    assert results.learners.final_return.to_numpy() == approx(results.table("return")[:, -window:].mean(1))
    assert basic.performance(results, last=400)["final_return"].label.startswith(
        f"return, last {window} episode"
    )


def test_the_empty_trials_after_a_short_design_are_no_part_of_its_means():
    learners = dopatorch.experiment("schultz", '+grid.env.design=["10 A+","40 A+"]').learners
    assert learners.final_return.tolist() == learners.mean_return.tolist() == [1, 1]


def test_two_windows_of_one_column_are_both_kept():
    windows = "measures=[{basic.performance:{last:2}},{basic.performance:{last:5}}]"
    results = dopatorch.experiment("cliff", "seeds=2", "episodes=20", windows)
    for name, last in {"final_return_2": 2, "final_return": 5}.items():
        assert results.learners[name].to_numpy() == approx(results.table("return")[:, -last:].mean(1))


@pytest.mark.parametrize(
    "option",
    ["measures=[{conditioning.agency:{early:[80,40]}}]", "figures=[{gradients.plateau:{stay:[1,0.5]}}]"],
)
def test_an_option_that_would_leave_nothing_to_show_is_refused(option):
    with pytest.raises(SettingError, match="is not valid"):
        dopatorch.experiment("agency", option)


@pytest.mark.parametrize(
    "option",
    [
        "measures=[{basic.performance:{last:20}}]",
        "measures=[{navigation.convergence:{window:21}}]",
        "figures=[{navigation.paths:{trials:[1,30]}}]",
        "figures=[{dopamine.ramp:{key:env.size}}]",
    ],
)
def test_a_typed_option_that_the_run_cannot_honour_is_refused(option):
    with pytest.raises(SettingError, match="would have no effect"):
        dopatorch.experiment("rat", "seeds=1", "episodes=20", option)


def test_a_setting_cannot_win_on_the_seeds_that_have_a_score():
    times = {"lucky": [1, 1, np.nan, 1], "never": [np.inf] * 4, "seldom": [5, 5, np.inf, 5], "sure": [9] * 4}
    learners = pd.DataFrame(
        {"x": name, "seed": seed, "time": time, "status": "finished"}
        for name, own in times.items()
        for seed, time in enumerate(own)
    )
    comparison = Comparison(learners, ["x"], Objective("time", "minimize"))
    assert comparison.ranking.x.tolist() == ["sure", "lucky", "seldom", "never"]
    assert comparison.table(4)[1]["not known"].tolist() == ["0 of 4", "1 of 4", "0 of 4", "0 of 4"]


@pytest.mark.parametrize("seeds", [2, 3, 5, 10, 50])
def test_intervals_cover_a_normal_mean_95_times_in_100(seeds):
    samples = np.random.default_rng(seeds).normal(3, 2, (seeds + 1, 20_000))
    samples[0, ::2] = np.nan  # each column has its own count
    samples[-1, 1::2] = np.nan
    _, low, high = mean_interval(samples)
    assert ((low < 3) & (high > 3)).mean() == approx(0.95, abs=0.006)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
@pytest.mark.parametrize("seeds", [5, 10])
def test_intervals_cover_a_share(seeds, share):
    hits = np.arange(seeds + 1)
    _, low, high = mean_interval(np.arange(seeds)[:, None] < hits)
    assert stats.binom.pmf(hits, seeds, share) @ ((low <= share) & (share <= high)) >= 0.95


def test_a_band_is_students_interval_and_leaves_the_axes_to_the_data():
    samples = np.array([[1.0, 2], [3, 5]])
    _, (axes,) = panels()
    band(axes, np.arange(2), samples)
    corners = axes.collections[0].get_paths()[0].vertices
    edges = corners[corners[:, 0] == 1, 1]
    assert (edges.min(), edges.max()) == approx(stats.ttest_1samp(samples[:, 1], 0).confidence_interval())
    assert axes.get_ylim() == approx((1, 5), abs=0.3)


def test_a_comparison_shows_each_setting_in_which_its_agents_differ(command):
    conditions = (
        "+conditions={Slow:['agent=sarsa','agent.alpha=0.25'],Fast:['agent=q_learning','agent.lam=0.5']}"
    )
    small = "experiment=cliff", "seeds=2", "episodes=2", "figures=[]"
    _, out, _ = command(*small, conditions, "hydra.run.dir=run")
    for text in (out, Path("run/report.html").read_text(encoding="utf-8")):
        assert "Slow: agent=Sarsa, agent.alpha=0.25, agent.lam=0\n" in text
        assert "Fast: agent=QLearning, agent.alpha=0.5, agent.lam=0.5" in text


def test_a_merged_comparison_shows_what_its_jobs_names_do_not(command):
    Path("mine/agent").mkdir(parents=True)
    Path("mine/agent/traces.yaml").write_text("defaults: [sarsa, _self_]\nlam: 0.75\n")
    small = "experiment=cliff", "seeds=2", "episodes=2", "figures=[]", "agent.alpha=0.5", "agent.gamma=1"
    command("-m", "--config-dir", "mine", *small, "agent=sarsa,traces", "hydra.sweep.dir=jobs")
    _, out, _ = command("report", "jobs")
    for text in (out, Path("jobs/report.html").read_text(encoding="utf-8")):
        assert "  sarsa: agent.lam=0\n  traces: agent.lam=0.75" in text


def test_the_maps_of_a_rat_equal_what_its_copies_see():
    results = rats("episodes=50")
    lattice = navigation._spots(example(results), 12)
    copies = results.learner(0, len(lattice.states)).agent
    code = copies.features.expected(lattice.states)
    rates = copies.features.dense(code).numpy()
    firing = np.stack([rates[:, 77], rates.sum(1), rates.max(1), (1 - rates).prod(1)], 1)
    assert lattice.ask(lambda seen: navigation._firing(seen.code, 77)) == approx(firing, abs=1e-5)
    assert lattice.ask(lambda seen: lattice.agent.preferences(seen.code)) == approx(
        copies.preferences(code).numpy(), abs=1e-6
    )


def test_no_column_of_hparams_mixes_numbers_and_text(command):
    small = "experiment=cliff", "seeds=1", "episodes=2", "figures=[]"
    command(*small, "+grid.agent.path_limit=[null,50]", "hydra.run.dir=run")
    starts = [x.metadata.plugin_data.content for _, tag, _, x in events("run") if "session_start" in tag]
    rows = [parse_session_start_info_plugin_data(each).hparams for each in starts]
    limits = [{k: x.string_value or x.number_value for k, x in row.items() if "limit" in k} for row in rows]
    assert limits == [{"agent.path_limit (text)": "null"}, {"agent.path_limit": 50}]


def test_each_learner_is_judged_in_the_maze_that_it_ended_in():
    maze = Maze(text="S....G", change_at=7, new_goal=(0, 2))
    results = dopatorch.train(QLearning(alpha=1.0, gamma=1.0), maze, seeds=12, total_steps=105)
    together = finite.greedy_return(results)["greedy_steps"].values
    learners = [results.learner(k) for k in range(12)]
    assert {int(each.env.stage) for each in learners} == {0, 1}
    assert together == approx([Survey(each).greedy_outcomes()[1][0] for each in learners])


def test_a_learner_that_overflowed_is_in_no_mean_of_a_figure():
    results = dopatorch.train(QLearning(), Cliff(), seeds=3, episodes=1)
    results.overflowed[1] = True
    _, (axes,) = panels()
    draw_means(axes, results, np.arange(2), np.array([[1.0, 2], [100, 100], [3, 4]]))
    assert axes.lines[0].get_ydata().tolist() == [2, 3]
    assert "1 overflowed" in axes.lines[0].get_label()


def test_the_variance_of_an_estimate_is_that_of_the_seeds_that_have_one():
    results = dopatorch.experiment("gradient_variance", "seeds=5", "episodes=4")
    results.overflowed[1] = True
    measures = {name: results.by_point(each.values)[0] for name, each in gradients.estimates(results).items()}
    assert np.isnan(measures["estimate"]).sum() == 1
    assert np.nanmean(measures["variance"]) == approx(4 * np.nanvar(measures["estimate"], ddof=1))
