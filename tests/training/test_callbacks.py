"""Lightning's callbacks and loggers see the same metrics however the run is cut into chunks."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from budget_support import COMMAND, MAZE, assert_same_runs, interrupted, tables
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from support import events

import dopatorch
from dopatorch.agents import QLearning
from dopatorch.errors import SettingError, Unknown


def test_early_stopping_ends_where_the_means_say(tmp_path):
    long = dopatorch.train(QLearning(), MAZE, seeds=3, episodes=300)
    means = long.table("steps").reshape(3, -1, 5).mean((0, 2))
    since_best = [k - int(np.argmin(means[: k + 1])) for k in range(len(means))]
    epochs = since_best.index(3) + 1
    stopping = EarlyStopping("episode/steps", patience=3)
    logger = CSVLogger(tmp_path)
    stopped = dopatorch.train(
        QLearning(), MAZE, seeds=3, episodes=300, callbacks=[stopping], logger=logger, log_every=5
    )
    short = dopatorch.train(QLearning(), MAZE, seeds=3, episodes=5 * epochs)
    pd.testing.assert_frame_equal(stopped.episodes, short.episodes)
    assert torch.equal(tables(stopped), tables(short))
    logged = pd.read_csv(Path(logger.log_dir, "metrics.csv"))
    assert list(logged.step) == list(range(5, 5 * epochs + 1, 5))
    assert np.allclose(logged["episode/steps"], means[:epochs])


@pytest.mark.slow
def test_an_early_stop_survives_a_resume_and_leaves_a_finished_run(command):
    run = (*COMMAND, "episodes=5000", "callbacks=early_stopping", "logger=csv", "evaluation.every=4")
    assert command(*run, "hydra.run.dir=whole")[0] == 0
    summary = json.loads(Path("whole/summary.json").read_text())
    assert summary["ended_by"] == "callback"
    interrupted(command, 30, *run, "hydra.run.dir=stopped")
    assert command("resume=stopped")[0] == 0
    assert command("resume=stopped")[0] == 0
    assert_same_runs("whole", "stopped", ("episodes", "evaluations", "trace"))
    assert Path("whole/csv/metrics.csv").read_text() == Path("stopped/csv/metrics.csv").read_text()
    stored = dopatorch.load("stopped")
    assert int(stored.learner(1).episode) == summary["episodes"] == stored.table("return").shape[1]
    assert stored.steps(1, [-1]).reward.sum() == stored.table("return")[1, -1]
    assert "a callback stopped the run" in command("resume=stopped", "episodes=9000")[2]


@pytest.mark.slow
def test_a_stored_run_may_not_log_outside_itself_untrusted(command, tmp_path):
    run = (*COMMAND, "episodes=10", "logger=csv", f"logger.csv.save_dir={tmp_path / 'elsewhere'}")
    assert command(*run, "hydra.run.dir=run")[0] == 0
    assert "trust=true" in command("resume=run", "episodes=20")[2]


@pytest.mark.slow
def test_curves_end_where_a_callback_cut_a_budget_short(command):
    run = (*COMMAND, "total_steps=100000", "callbacks=early_stopping", "callbacks.early_stopping.patience=2")
    ranked = ("evaluation.every=20", "objective.measure=evaluation_return", "figures=[curves.learning]")
    assert command(*run, *ranked, "hydra.run.dir=run")[0] == 0
    stored = dopatorch.load("run")
    taken = stored.learners.steps.min()
    assert 0 < max(step for _, tag, step, _ in events("run") if tag == "episode/return") <= taken < 100000
    assert {figure.axes[0].lines[0].get_xdata()[-1] for figure in stored.figures().values()} == {taken}
    assert stored.summary["objective"] == pytest.approx(
        stored.evaluations.groupby("learner")["return"].last().mean()
    )


def test_ctrl_c_in_python_is_a_keyboard_interrupt():
    def press(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dopatorch.train(QLearning(), MAZE, callbacks=LambdaCallback(on_train_epoch_end=press))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"callbacks": [EarlyStopping("episode/retrun")]}, "did you mean 'episode/return'"),
        ({"callbacks": [EarlyStopping("evaluation/return")]}, "needs evaluation.every"),
        ({"callbacks": [ModelCheckpoint()]}, "no effect"),
        ({"logger": "csv"}, "Logger objects"),
        ({"log_every": 5}, "no effect"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        dopatorch.train(QLearning(), MAZE, **settings)


@pytest.mark.slow
def test_train_alone_does_not_import_lightning():
    code = (
        "import sys, dopatorch; from dopatorch import agents, envs\n"
        "dopatorch.train(agents.Sarsa(), envs.Cliff(), total_steps=99, evaluation={'every': 1})\n"
        "assert 'lightning' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_name_is_suggested_only_if_it_is_near():
    valid = ["threads", "seeds", "agent.alpha", "agent.value.initial"]
    assert "did you mean 'agent.alpha'" in str(Unknown("setting", "alpha", valid))
    assert "did you mean 'seeds'" in str(Unknown("setting", "sedes", valid))
    for far in ("callbacks", "agent.value.momentum", "agent.lr"):
        assert "did you mean" not in str(Unknown("setting", far, valid))
