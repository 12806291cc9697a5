"""The command: its files, its precedence of settings and its errors."""

import json
import subprocess
import sys

import pandas as pd
import pytest
import torch
import yaml

import dopatorch
from dopatorch.agents import MonteCarlo, QLearning, Sarsa
from dopatorch.envs import Cliff
from dopatorch.errors import SettingError
from dopatorch.experiments.assemble import instantiate, locate
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve
from dopatorch.training.grid import points

SMALL = ("experiment=cliff", "seeds=4", "episodes=10", "hydra.run.dir=run")


def test_a_run_writes_its_files_and_says_little(command, tmp_path):
    status, said, errors = command(*SMALL, "seed=5", "+grid.agent.alpha=[0.1,0.5]", "record.episodes=all")
    assert (status, errors) == (0, "")
    assert str(tmp_path / "run/report.html") in said
    assert len(said.splitlines()) < 8
    episodes, learners, trace = (
        pd.read_parquet(f"run/{x}.parquet") for x in ("episodes", "learners", "trace")
    )
    assert list(episodes) == ["learner", "seed", "agent.alpha", "episode", "steps", "return", "terminated"]
    assert learners.seed.tolist() == [5, 6, 7, 8] * 2
    assert set(learners.status) == {"finished"}
    totals = trace.groupby(["learner", "episode"]).reward.sum()
    assert totals.tolist() == episodes.query("seed == 5")["return"].tolist()
    assert {"value", "delta", "step"} <= set(trace)
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["format_version"], summary["engine"], summary["steps"]) == (
        2,
        "fused",
        episodes.steps.sum(),
    )
    assert [row["mean_return"] for row in summary["results"]] == pytest.approx(
        episodes.groupby("agent.alpha")["return"].mean()
    )
    assert (tmp_path / "run/figures/learning.pdf").stat().st_size
    assert "http" not in (tmp_path / "run/report.html").read_text().split("base64")[0]
    in_python = dopatorch.train(
        QLearning(gamma=1), Cliff(), seed=5, seeds=4, episodes=10, grid={"agent.alpha": [0.1, 0.5]}
    )
    pd.testing.assert_frame_equal(episodes, in_python.episodes)


MISTAKES = {
    "agent.alpah=0.1": "did you mean 'agent.alpha'",
    "+agent.alpah=0.1": "did you mean 'agent.alpha'",
    "+agent.value.intial=1": "did you mean 'agent.value.initial'",
    "+policy.epsilom=0.1": "did you mean 'policy.epsilon'",
    "+sedes=3": "did you mean 'seeds'",
    "+record.learner=[1]": "did you mean 'record.learners'",
    "+grid.policy.epsilom=[0.1]": "did you mean 'policy.epsilon'",
    "+agent.policy.epsilon=0.5": "is set as policy.KEY=VALUE",
    "+grid={policy:{epsilon:[0]},agent:{policy:{epsilon:[1]}}}": "name the same setting",
    "agent=sarza": "did you mean 'sarsa'",
    "agent.gamma=1.5": "agent.gamma=1.5 is not valid",
    "agent.alpha=nan": "agent.alpha=nan is not valid",
    "agent.alpha=fast": "agent.alpha='fast' is not valid",
    "policy.epsilon=-0.1": "policy.epsilon=-0.1 is not valid",
    "+grid.agent.gamma=[0.5,2]": "agent.gamma=2 is not valid",
    "+grid.agent.alpha=0.5": "must be a list",
    "+grid.agent.alpha={log:[0,1],n:3}": "above 0",
    "+grid.agent.alpha={log:[0.1,1],n:100000000}": "limit",
    "seeds=0": "seeds=0 is not valid",
    "episodes=2.5": "episodes=2.5 is not valid",
    "dtype=float16": "dtype='float16' is not valid",
    "seeds=100000000000": "GB of memory",
    "record.learners=[4]": "only 4 learners",
    "agent.alpha=[": "cannot read",
    "agent.alpha=0.1,0.2": "--multirun",
    "figures=[curves.lerning]": "did you mean 'learning'",
    "objective.measure=best": "unknown objective.measure",
    "objective=null": "must be a dict",
    "figures=curves.learning": "must be a list",
    "env._target_=os.system": "not a torch module",
}


@pytest.mark.parametrize(("mistake", "message"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_gets_one_line_and_leaves_nothing(mistake, message, command, tmp_path):
    status, said, errors = command(*SMALL, mistake)
    assert (status, said) == (2, "")
    assert message in errors
    assert len(errors.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu(command):
    status, _, errors = command(*SMALL, "device=cuda")
    assert status == 2
    assert "needs a GPU" in errors


def test_a_learner_too_large_for_memory_is_refused_before_it_is_made():
    with pytest.raises(SettingError, match="GB for each learner"):
        dopatorch.train(MonteCarlo(), Cliff(), max_steps=10**12)


def test_python_gets_the_same_checks():
    with pytest.raises(SettingError, match="did you mean 'alpha'"):
        Sarsa(alpah=0.1)
    with pytest.raises(SettingError, match="did you mean 'seeds'"):
        dopatorch.train(Sarsa(), Cliff(), sedes=3)


def test_an_overflow_is_flagged_everywhere_and_harms_no_other_learner(command, tmp_path):
    _, said, _ = command(*SMALL, "+grid.agent.alpha=[0.5,1e6]")
    learners, episodes = pd.read_parquet("run/learners.parquet"), pd.read_parquet("run/episodes.parquet")
    assert learners.status.tolist() == ["finished"] * 4 + ["overflowed"] * 4
    assert learners.mean_return.isna().tolist() == [False] * 4 + [True] * 4
    assert episodes.groupby("learner").size().tolist() == learners.episodes.tolist()
    assert learners.episodes[4:].max() < 10
    alone = dopatorch.experiment("cliff", "seeds=4", "episodes=10").episodes
    assert episodes["return"][:40].tolist() == alone["return"].tolist()
    assert json.loads((tmp_path / "run/summary.json").read_text())["overflowed"] == 4
    assert "4 of 8 learners overflowed" in said
    assert "4 of 8 learners overflowed" in (tmp_path / "run/report.html").read_text()


def test_the_report_counts_divergent_rats_and_shows_one(command, tmp_path):
    command("policy.mixing=0.5", "seeds=8", "figures=[navigation.divergence]", "hydra.run.dir=run")
    count = pd.read_parquet("run/learners.parquet").divergent.sum()
    assert count > 0
    assert f"{count} of 8 runs ended divergent" in (tmp_path / "run/report.html").read_text()


def test_users_text_stays_text(command, tmp_path):
    assert command(*SMALL, "figures=[]", "description='<script>$x$</script>'")[0] == 0
    assert "&lt;script&gt;" in (tmp_path / "run/report.html").read_text()
    assert "<script>" not in (tmp_path / "run/report.html").read_text()


def blueprint(*overrides, directory=None):
    return resolve(composer("config", [str(directory)] if directory else []), overrides)


def test_tuned_values_yield_to_the_command_line_and_stay_with_their_agent():
    def agent(*overrides):
        return blueprint("experiment=rat", *overrides).variants[0].agent

    assert (agent()["alpha"], agent()["value"]["normalise"]) == (0.7, True)
    assert agent("agent.alpha=0.1")["alpha"] == 0.1
    assert agent("agent.value.initial=1")["value"]["normalise"]
    assert (agent("agent=actor_critic")["alpha"], agent("agent=actor_critic")["value"]["normalise"]) == (
        0.1,
        False,
    )


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "experiment").mkdir()
    config = {
        "grid": {"agent": {"alpha": [0.1, 0.2]}},
        "conditions": {"A": ["agent.lam=0.5", "agent.gamma=1"], "B": []},
    }
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\n" + yaml.safe_dump(config))
    return lambda *overrides: blueprint("experiment=mine", *overrides, directory=tmp_path)


def test_an_experiments_grid_never_silently_overrides_the_command_line(mine, caplog):
    assert mine().settings["grid"] == {"condition": ["A", "B"], "agent.alpha": [0.1, 0.2]}
    assert [variant.agent["lam"] for variant in mine().variants] == [0.5, 0]
    assert mine("agent.alpha=0.9").settings["grid"] == {"condition": ["A", "B"]}
    assert "grid over it is dropped" in caplog.text
    with pytest.raises(SettingError, match="conditions set agent.lam"):
        mine("agent.lam=0.9")
    with pytest.raises(SettingError, match="both as a value and as a grid"):
        mine("policy.epsilon=0.9", "++grid.policy.epsilon=[0,1]")


def test_a_grid_may_change_structure():
    results = dopatorch.experiment("cliff", "seeds=2", "episodes=5", "+grid.agent=[sarsa,q_learning]")
    alone = dopatorch.experiment("cliff", "seeds=2", "episodes=5", "agent=sarsa")
    assert results.episodes.query("agent == 'sarsa'").steps.tolist() == alone.episodes.steps.tolist()


def test_ranges_and_samples():
    assert [x["a"] for x in points({"a": {"log": [0.01, 1], "n": 3}})] == [0.01, 0.1, 1]
    assert [x["a.b"] for x in points({"a": {"b": {"linear": [0, 1], "n": 3}}})] == [0, 0.5, 1]
    grid = {"a": {"uniform": [2, 3], "n": 400}, "b": {"log_uniform": [1e-4, 1], "n": 400}, "c": [1, 2]}
    table = pd.DataFrame(points(grid))
    assert len(table) == 800
    assert table.a.between(2, 3).all()
    assert (table.b < 0.01).mean() == pytest.approx(0.5, abs=0.08)
    assert abs(table.a.corr(table.b)) < 0.15
    assert points(grid) == points(grid)


@pytest.mark.parametrize(
    "option", ["agent=sarsa", "agent=actor_critic", "policy=gibbs", "features=place_cells"]
)
def test_the_command_and_python_have_the_same_defaults(option):
    def defaults(part):
        return {k: defaults(x) if hasattr(x, "settings") else x for k, x in part.settings.items()}

    group = option.partition("=")[0]
    config = blueprint("experiment=cliff", "tuned=null", option).variants[0].agent
    config = config.get(group, config)
    assert defaults(instantiate(config)) == defaults(locate(config["_target_"])())


def test_help_lists_the_experiments_without_importing_torch():
    script = (
        "import sys; from dopatorch.cli.main import main; main(['--help']); print('torch' in sys.modules)"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "  rat " in said
    assert "  cliff " in said
    assert said.endswith("False\n")


@pytest.mark.parametrize(
    "link",
    [
        "policy.epsilon=${agent.alpha}",
        "policy.epsilon=${oc.select:agent.alpha}",
        "+tuned.policy.epsilon_greedy.epsilon=${agent.alpha}",
    ],
)
def test_an_interpolation_follows_the_grid(link):
    grid = "+grid.agent.alpha={linear:[0.25,0.5],n:2}"
    results = dopatorch.experiment("cliff", "seeds=1", "episodes=1", link, grid)
    agents = [results.learner(k).agent for k in range(2)]
    assert [(each.alpha.item(), each.policy.epsilon.item()) for each in agents] == [(0.25, 0.25), (0.5, 0.5)]


def test_a_task_that_sets_the_episodes_is_built_in_the_runs_precision():
    learner = dopatorch.train(Sarsa(), Cliff(), dtype="float64").learner(0)
    assert learner.env.rewards.dtype == torch.float64
