"""The examples of docs/extending.md, as a user runs them: from files outside the package."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
LEARNT = {"my_network": 20, "my_rule": 20, "my_task": 17}  # steps; a random walk takes several times as many


@pytest.fixture
def beside_examples(command, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield command
    for name in LEARNT:
        sys.modules.pop(name, None)


def documented_command(name):
    line = re.search(rf"^dopatorch (.*{name}\..*)$", PAGE, re.MULTILINE)[1]
    return [*shlex.split(line), "hydra.run.dir=run"]


@pytest.mark.parametrize("name", LEARNT)
def test_an_example_learns_fused_from_python_and_from_the_command_line(name, beside_examples, capsys):
    runpy.run_path(f"{name}.py", run_name="__main__")
    engine, steps = capsys.readouterr().out.split()
    assert engine == "fused"
    assert float(steps) < LEARNT[name]

    status, _, errors = beside_examples(*documented_command(name))
    assert status == 0, errors
    assert json.loads(Path("run/summary.json").read_text())["engine"] == "fused"
    episodes = pd.read_parquet("run/episodes.parquet")
    assert episodes.steps[episodes.episode > episodes.episode.max() - 20].mean() == pytest.approx(
        float(steps)
    )


@pytest.mark.parametrize("name", LEARNT)
def test_the_page_shows_the_examples_as_they_are(name):
    source = (ROOT / f"examples/{name}.py").read_text(encoding="utf-8")
    assert source[source.index("class ") : source.index("\n\n\nif __name__")] in PAGE
    assert name != "my_rule" or len(source.splitlines()) < 30


def test_a_rule_that_branches_runs_eagerly_and_the_log_names_the_line(beside_examples, caplog):
    short = [*documented_command("my_rule"), "seeds=2", "episodes=2", "max_steps=30", "figures=[]"]
    assert beside_examples(*short)[0] == 0
    rule = Path("my_rule.py").read_text(encoding="utf-8")
    branch = "self.gain if delta > 0 else self.loss"
    rule = rule.replace("torch.where(delta > 0, self.gain, self.loss)", branch)
    Path("branching.py").write_text(rule, encoding="utf-8")
    status, _, errors = beside_examples(*short, "agent._target_=branching.Optimist", "hydra.run.dir=eager")
    line = rule[: rule.index(branch)].count("\n") + 1
    assert status == 0
    assert f"branching.py:{line} branches on a tensor's value" in errors + caplog.text
    assert json.loads(Path("eager/summary.json").read_text())["engine"] == "eager"
    pd.testing.assert_frame_equal(*(pd.read_parquet(f"{run}/episodes.parquet") for run in ("run", "eager")))
