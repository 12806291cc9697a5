"""Multiruns, their launchers, TensorBoard and the comparison of settings."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import events
from tensorboard.plugins.hparams import metadata

import dopatorch
from dopatorch.analysis.comparison import Comparison, Objective
from dopatorch.analysis.statistics import mean_interval
from dopatorch.training.board import EVENTS

SWEEP = ("-m", "experiment=cliff", "seeds=4", "episodes=12", "figures=[]", "hydra.sweep.dir=sweep")


def test_a_multirun_with_a_grid_shares_kernels_survives_a_failure_and_merges(command, tmp_path, monkeypatch):
    monkeypatch.setenv("DOPATORCH_CACHE", str(tmp_path / "kernels"))
    status, _, errors = command(
        *SWEEP, "agent.gamma=0.5,7,1", "+grid.agent.alpha=[0.1,0.5]", "record.seeds=0"
    )
    assert status == 2
    assert "job 1: error: agent.gamma=7" in errors
    assert len(os.listdir("kernels")) == 1
    runs = dopatorch.load("sweep")
    assert runs.episodes.groupby(["agent.gamma", "agent.alpha"]).size().tolist() == [48] * 4
    assert runs.unfinished == ["1"]
    status, said, _ = command("report", "sweep")
    assert status == 0
    assert "left out: 1" in said
    assert Path("sweep/report.html").read_text().count("<img") == 3


def test_jobs_that_differ_in_seeds_are_one_setting_and_count_each_seed_once(command):
    command(*SWEEP, "seed=0,2")
    assert dopatorch.load("sweep").ranking.seeds.tolist() == [6]


def test_runs_of_an_edited_experiment_stay_apart_and_other_commands_folders_are_passed_over(command):
    Path("my/experiment").mkdir(parents=True)
    for name, alpha in (("before", 0.1), ("after", 0.5)):
        config = {"tuned": {"agent": {"sarsa": {"alpha": alpha}}}, "figures": [], "seeds": 2, "episodes": 3}
        Path("my/experiment/mine.yaml").write_text("# @package _global_\n" + yaml.safe_dump(config))
        assert command("--config-dir", "my", "experiment=mine", f"hydra.run.dir=all/{name}")[0] == 0
    Path("all/fitted").mkdir()
    Path("all/fitted/config.yaml").write_text("data: sample")
    Path("all/fitted/fits.parquet").touch()
    runs = dopatorch.load("all")
    assert (sorted(runs.ranking.config), runs.unfinished) == (["after", "before"], [])
    for arguments in (["report", "all/fitted"], ["resume=all/fitted"]):
        assert "results of `dopatorch fit`" in command(*arguments)[2]


def test_several_experiments_make_a_gallery(command):
    assert (
        command("-m", "experiment=glob([cliff,rat])", "seeds=2", "episodes=2", "hydra.sweep.dir=sweep")[0]
        == 0
    )
    assert command("report", "sweep")[0] == 0
    assert Path("sweep/report.html").read_text().count("<img") == len(
        list(Path("sweep").glob("*/figures/*.png"))
    )


def test_a_runs_report_can_be_drawn_again(command):
    command("experiment=cliff", "seeds=2", "episodes=3", "hydra.run.dir=run")
    before = Path("run/report.html").read_text()
    Path("run/report.html").unlink()
    assert command("report", "run")[0] == 0
    assert Path("run/report.html").read_text() == before


@pytest.mark.parametrize(
    "launcher",
    [["joblib", "hydra.launcher.n_jobs=-1", "agent=sarsa,q_learning"], ["submitit_local", "agent=sarsa"]],
    ids=lambda x: x[0],
)
def test_launchers(launcher, command):
    status, _, errors = command(*SWEEP, f"hydra/launcher={launcher[0]}", *launcher[1:])
    assert status == 0, errors
    runs = dopatorch.load("sweep")
    assert [job.summary["threads"] for job in runs.jobs.values()] == [1] * len(launcher[-1].split(","))
    alone = dopatorch.experiment("cliff", "seeds=4", "episodes=12", "agent=sarsa").episodes
    assert runs.episodes.query("job == '0'").steps.tolist() == alone.steps.tolist()


def test_the_slurm_config_requeues(command):
    said = command("hydra/launcher=slurm", "--cfg", "hydra", "-p", "hydra.launcher")[1]
    launcher = yaml.safe_load(said)
    assert launcher["_target_"].endswith("SlurmLauncher")
    assert launcher["max_num_timeout"] > 0


@pytest.mark.filterwarnings("ignore")
def test_optuna_gets_each_jobs_objective(command):
    options = [f"hydra.sweeper.{each}" for each in ("n_trials=3", "n_jobs=1", "direction=maximize")]
    assert command(*SWEEP, "hydra/sweeper=optuna", "agent.alpha=interval(0.01,1)", *options)[0] == 0
    objectives = [json.loads(path.read_text())["objective"] for path in Path("sweep").glob("*/summary.json")]
    assert yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())["best_value"] == max(
        objectives
    )


def test_tensorboard_has_a_run_per_grid_point_with_curves_histograms_and_hparams(command):
    command(
        "experiment=cliff",
        "seeds=4",
        "episodes=12",
        "agent.gamma=0.9",
        "+grid.agent.alpha=[0.1,0.5]",
        "hydra.run.dir=run",
    )
    logged = (
        pd.DataFrame(events("run"), columns=["folder", "tag", "step", "value"])
        .set_index(["folder", "tag"])
        .sort_index()
    )
    returns = (
        pd.read_parquet("run/episodes.parquet").query("`agent.alpha` == 0.5").groupby("episode")["return"]
    )
    point = logged.loc["1_alpha=0.5"]
    assert [x.simple_value for x in point.value["episode/return"]] == pytest.approx(returns.mean().tolist())
    assert [x.simple_value for x in point.value["episode/return_sd"]] == pytest.approx(
        returns.std(ddof=0).tolist()
    )
    assert (
        point.step["trace/delta"].tolist() == point.step["weights/value.weight"].tolist() == [0, 1, 3, 7, 11]
    )
    session = metadata.parse_session_start_info_plugin_data(
        point.value[metadata.SESSION_START_INFO_TAG].metadata.plugin_data.content
    )
    assert (session.hparams["agent.alpha"].number_value, session.hparams["agent.gamma"].number_value) == (
        0.5,
        0.9,
    )
    assert {"figures/learning", "speed/steps_per_second"} <= set(logged.loc["."].index)
    assert len(list(Path("run").rglob(EVENTS))) == 3


def test_the_best_of_many_equal_settings_looks_good_only_on_the_seeds_that_picked_it():
    learners = pd.DataFrame(
        {"x": np.repeat(np.arange(500), 20), "seed": np.tile(np.arange(20), 500), "status": "finished"}
    )
    learners["final_return"] = np.random.default_rng(0).normal(size=len(learners))
    best = Comparison(learners, ["x"], Objective()).ranking.head(25)
    assert best.picking_score.mean() > 0.5
    assert abs(best.held_out_score.mean()) < 0.2


def test_a_setting_that_overflows_cannot_win_on_its_survivors():
    learners = pd.DataFrame(
        {"x": [0] * 4 + [1] * 4, "seed": [0, 1, 2, 3] * 2, "final_return": [9, 9, None, 9, 1, 1, 1, 1]}
    )
    learners["status"] = np.where(learners.final_return.isna(), "overflowed", "finished")
    assert Comparison(learners, ["x"], Objective()).ranking.x.tolist() == [1, 0]


def test_intervals_cover_the_true_mean_about_95_times_in_100():
    _, low, high = mean_interval(np.random.default_rng(0).normal(size=(60, 2000)))
    assert ((low < 0) & (high > 0)).mean() == pytest.approx(0.945, abs=0.02)
