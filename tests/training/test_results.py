"""One `Results`, whether it was trained, run as an experiment or loaded."""

import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from torch import nn

import dopatorch
from dopatorch import progress
from dopatorch.agents import A2C, TD, Sarsa
from dopatorch.core import Part
from dopatorch.core.description import whole_description
from dopatorch.envs import ArrayMDP, Cliff, RandomWalk
from dopatorch.errors import SettingError
from dopatorch.experiments import from_python
from dopatorch.experiments.assemble import instantiate
from dopatorch.nn import EpsilonGreedy, Gibbs, NetworkFeatures, Raw
from dopatorch.nn.modules import required_arguments
from dopatorch.training.settings import Record

PNG = b"\x89PNG"
OWN = """
from dopatorch.agents import TD

class Mine(TD):
    def learn(self, transition):
        return super().learn(transition._replace(reward=1 * transition.reward))
"""


@pytest.fixture
def one_figure(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(from_python.FOR_ANY_TASK, "figures", ["curves.learning"])


def assert_same_tables(results, others):
    for name in ("learners", "episodes", "trace"):
        pd.testing.assert_frame_equal(getattr(results, name), getattr(others, name))


def on_the_cliff(episodes):
    grid = {"agent.alpha": np.array([0.1, 0.5])}
    agent = Sarsa(policy=EpsilonGreedy(0.2), gamma=1.0)
    return dopatorch.train(agent, Cliff(), seeds=2, episodes=episodes, grid=grid, record={"episodes": [0]})


def test_trained_results_are_saved_loaded_reported_and_resumed(command, one_figure):
    trained = on_the_cliff(5)
    trained.save("run")
    assert command("experiment=cliff", "seeds=1", "episodes=1", "figures=[]", "hydra.run.dir=other")[0] == 0
    assert set(os.listdir("run")) == {*os.listdir("other"), "figures"}
    loaded = dopatorch.load("run")
    assert type(loaded) is type(trained) is dopatorch.Results
    assert repr(loaded) == repr(trained) == "<Results: 2 settings × 2 seeds × 5 episodes>"
    assert loaded._repr_html_() == trained._repr_html_()
    assert trained.summary.items() <= loaded.summary.items()
    assert_same_tables(loaded, trained)
    means = loaded.episodes.groupby("learner")["return"].mean()
    assert trained.learners.mean_return.tolist() == pytest.approx(means.tolist())
    pd.testing.assert_frame_equal(loaded.ranking, trained.ranking)
    assert loaded.learner(3).agent.value.table.equal(trained.learner(3).agent.value.table)
    pd.testing.assert_frame_equal(loaded.steps(3, [2]), trained.steps(3, [2]))
    for results in (trained, loaded):
        with pytest.raises(SettingError, match="name a new directory"):
            results.save("other")
    assert command("resume=run", "episodes=8")[0] == 0
    assert_same_tables(dopatorch.load("run"), on_the_cliff(8))
    Path("run/checkpoints/last.pt").unlink()  # tables need none
    assert np.array_equal(dopatorch.load("run").table("steps", 1)[:, :5], trained.table("steps", 1))


def test_figures_display_in_a_notebook_and_a_report_is_one_page(one_figure):
    results = on_the_cliff(5)
    figures = results.figures()
    assert list(figures) == ["learning"]
    assert figures["learning"].axes[0].lines[1].get_ydata() == pytest.approx(
        results.table("return", 1).mean(0)
    )
    assert figures["learning"]._repr_png_()[0].startswith(PNG)
    assert figures._repr_html_().count("<img") == 1
    assert results.report("pages/cliff.html").read_text(encoding="utf-8").count("<img") == 1
    assert [x.name for x in Path().rglob("*")] == ["pages", "cliff.html"]


def test_a_class_that_cannot_be_imported_leaves_the_tables_and_pictures(command, one_figure):
    class Local(TD):
        pass

    trained = dopatorch.train(Local(), RandomWalk(), episodes=2, engine="eager")
    trained.save("run")
    loaded = dopatorch.load("run")
    assert_same_tables(loaded, trained)
    assert loaded.figures()["learning"].images
    with pytest.raises(SettingError, match="Local, which cannot be imported"):
        loaded.learner(0, trust=True)
    Path("run/report.html").unlink()
    status, said, _ = command("report", "run")
    assert (status, "as the run stored them" in said) == (0, True)
    assert Path("run/report.html").read_text(encoding="utf-8").count("<img") == 1


def test_a_run_that_was_left_to_the_eager_engine_goes_on_there(command, one_figure):
    dopatorch.train(TD(), RandomWalk(), episodes=2, engine="eager").save("run")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("engine: eager", "engine: auto"))
    assert command("resume=run", "episodes=3")[0] == 0
    summary = dopatorch.load("run").summary
    assert (summary["engine"], summary["episodes"]) == ("eager", 3)


def sharing_a_layer(through_features):
    torch.manual_seed(0)
    torso = nn.Linear(2, 3)
    value, actor = nn.Linear(3, 1), nn.Linear(3, 4)
    if through_features:
        return A2C(NetworkFeatures(torso), value=value, actor=actor, steps=4)
    return A2C(Raw(), value=nn.Sequential(torso, value), actor=nn.Sequential(torso, actor), steps=4)


@pytest.mark.slow
@pytest.mark.parametrize("through_features", [True, False])
def test_a_saved_run_never_unties_a_shared_layer(through_features, one_figure):
    settings = {"seeds": 2, "episodes": 2, "max_steps": 6}
    trained = dopatorch.train(sharing_a_layer(through_features), Cliff(), **settings)
    trained.save("run")
    loaded = dopatorch.load("run")
    pd.testing.assert_frame_equal(loaded.episodes, trained.episodes)
    assert loaded.figures()
    if not through_features:
        with pytest.raises(SettingError, match="share a layer"):
            loaded.learner(1)
        resting = sharing_a_layer(False).replace(alpha=0)
        loaded = dopatorch.train(resting, Cliff(), init_from="run", **settings)
    agent = loaded.learner(1).agent
    assert agent.value.weight is agent.actor.weight
    assert torch.equal(agent.actor.weight, trained.learner(1).agent.actor.weight)
    assert not torch.equal(agent.actor.weight, trained.learner(0).agent.actor.weight)


def test_own_code_needs_trust_and_a_changed_rule_is_not_passed_off(command, one_figure, monkeypatch, caplog):
    Path("own_rule.py").write_text(OWN)
    Path("own_figure.py").write_text(
        "from dopatorch.analysis.figures import Plate, panels\n"
        "def deltas(results):\n"
        "    return Plate(panels()[0], str(results.steps(0, [0]).delta.sum()))\n"
    )
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(from_python.FOR_ANY_TASK, "figures", ["own_figure.deltas"])
    trained = dopatorch.train(__import__("own_rule").Mine(), RandomWalk(), episodes=6, engine="eager")
    trained.save("run")
    del sys.modules["own_rule"]
    untrusted = dopatorch.load("run")
    assert list(untrusted.figures()) == ["deltas"]
    with pytest.raises(SettingError, match="trust=true"):
        untrusted.learner(0)
    assert "own_rule" not in sys.modules
    assert untrusted.learner(0, trust=True).agent.value.table.equal(trained.learner(0).agent.value.table)

    # The walks stay the same, so only the weights can tell.
    Path("own_rule.py").write_text(OWN.replace("1 *", "20 *"))
    del sys.modules["own_rule"]
    with pytest.raises(SettingError, match="other weights"):
        dopatorch.load("run", trust=True).steps(0, [0])
    picture = Path("run/figures/deltas.png").read_bytes()
    assert command("report", "run", "trust=true")[0] == 0
    assert "deltas is the stored picture" in caplog.text
    assert Path("run/figures/deltas.png").read_bytes() == picture
    assert command("resume=run", "trust=true", "allow_changes=true", "episodes=12")[0] == 0
    assert "Left out, as training the learner again" in Path("run/report.html").read_text(encoding="utf-8")
    assert not json.loads(Path("run/summary.json").read_bytes())["figures"]
    assert not list(Path("run/figures").iterdir())
    del sys.modules["own_rule"], sys.modules["own_figure"]


def again(value):
    return instantiate(yaml.safe_load(yaml.safe_dump(from_python.config_of(value))))


@pytest.mark.parametrize(
    "value",
    [
        (1, [2.5, None]),
        {3},
        Record(seeds=2),
        {(0, 1): "a"},
        Path("a"),
        np.eye(2, dtype="float32"),
        torch.arange(3),
        nn.Tanh,
        again,
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_survives_its_config(value):
    assert repr(again(value)) == repr(value)


@pytest.mark.parametrize("package", [dopatorch.agents, dopatorch.envs])
def test_every_shipped_part_with_defaults_is_made_again_without_trust(package):
    kinds = [x for x in vars(package).values() if isinstance(x, type) and issubclass(x, Part)]
    made = [kind() for kind in kinds if not required_arguments(kind) and kind is not ArrayMDP]
    assert len(made) > 10
    for part in made:
        remade = instantiate(from_python.config_of(part), trusted=False)
        assert whole_description(remade) == whole_description(part)


def test_parts_in_a_grid_are_stored(one_figure):
    grid = {"agent.policy": (Gibbs(), EpsilonGreedy(0.3))}
    trained = dopatorch.train(Sarsa(gamma=1.0), Cliff(), episodes=2, max_steps=5, grid=grid, engine="eager")
    trained.save("run")
    assert dopatorch.load("run").learner(1).agent.policy.epsilon.item() == pytest.approx(0.3)


def test_a_module_is_made_again_only_if_that_gives_the_same_one():
    module = nn.Sequential(nn.Linear(2, 3, bias=False), nn.LeakyReLU(0.3), nn.Linear(3, 1))
    inputs = torch.linspace(-2, 2, 8).reshape(4, 2)
    assert again(module)(inputs).equal(module(inputs))
    module[0].requires_grad_(False)
    for value in (module, lambda: module):
        with pytest.raises(SettingError, match="cannot be imported"):
            again(value)


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_long_call_in_a_terminal_shows_its_progress(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1000)
    on_the_cliff(5)
    assert not screen.getvalue()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    on_the_cliff(5)
    assert ("of 5 episodes" in screen.getvalue()) == terminal
