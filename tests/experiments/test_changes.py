"""A resumed run is never spliced from two versions of the user's code, and survives an upgrade."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from test_resume import assert_same_files

import dopatorch
from dopatorch.training import checkpoint

RUN = ("experiment=cliff", "seeds=2", "figures=[]", "hydra.run.dir=run")
OWN = (*RUN, "agent._target_=lab.rule.Rule", "episodes=3")
FILES = {
    "lab/__init__.py": "",
    "lab/rule.py": """
import importlib
import numpy as np
from dopatorch.agents import QLearning
from .maths import halved

AT_IMPORT = np.loadtxt("at_import.txt")

class Rule(QLearning):
    def build(self, task):
        from lab_late import LATE
        dynamic = importlib.import_module("lab_" + "dynamic")
        with open("log.txt", "a") as log:
            log.write("built")
        super().build(task)
        self.alpha.fill_(halved(1) * LATE * dynamic.X * float(AT_IMPORT * np.loadtxt("at_build.txt")))
""",
    "lab/maths.py": "import lab_constants\n\ndef halved(x):\n    return x * lab_constants.HALF\n",
    "lab_constants.py": "HALF = 0.5\n",
    "lab_late.py": "LATE = 1\n",
    "lab_dynamic.py": "X = 1\n",
    "lab_measures.py": "def nothing(results):\n    return {}\n",
    "at_import.txt": "1\n",
    "at_build.txt": "1\n",
}
EDITS = {
    "lab/rule.py": ("halved(1)", "halved(0.25)"),
    "lab/maths.py": ("x * ", "x / 2 * "),
    "lab_constants.py": ("0.5", "0.25"),
    "lab_late.py": ("1", "0.5"),
    "lab_dynamic.py": ("1", "0.5"),
    "at_import.txt": ("1", "0.5"),
    "at_build.txt": ("1", "0.5"),
}


def forget_modules():
    """As a new process would."""
    for name in [name for name in sys.modules if name.split(".")[0].split("_")[0] == "lab"]:
        del sys.modules[name]


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.fixture
def lab(command, monkeypatch):
    """The command, in a project with a rule of its own."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("lab").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)

    def afresh(*arguments):
        forget_modules()
        return command(*arguments)

    yield afresh
    forget_modules()


def test_each_change_to_code_or_data_is_refused_until_it_is_undone_or_allowed(lab):
    assert lab(*OWN)[0] == 0
    saved = Path("run/checkpoints/last.pt").read_bytes()
    for name, change in EDITS.items():
        edit(name, *change)
        status, _, errors = lab("resume=run", "trust=true", "episodes=6")
        assert status == 2
        assert f"a change to {name};" in errors
        Path(name).write_text(FILES[name])
    assert Path("run/checkpoints/last.pt").read_bytes() == saved
    edit("lab_constants.py", "0.5", "0.25")
    assert "allow_changes=true" in lab(*OWN, "resume=auto")[2]
    assert lab(*OWN, "resume=auto", "allow_changes=true")[0] == 0
    assert lab("report", "run", "trust=true")[0] == 0
    assert lab("resume=run", "trust=true", "episodes=6", "allow_changes=true")[0] == 0
    assert lab("resume=run", "trust=true", "episodes=7")[0] == 0
    changes = json.loads(Path("run/summary.json").read_text())["changes"]
    assert changes == [{"episodes_done": 3, "changed": ["lab_constants.py"]}]


def test_comments_measures_logs_and_moving_the_project_change_nothing(lab, tmp_path, monkeypatch):
    measures = "measures=[lab_measures.nothing]"
    assert lab(*OWN, measures, "episodes=6", "hydra.run.dir=reference")[0] == 0
    assert lab(*OWN, measures)[0] == 0
    edit("lab/maths.py", "    return x * ", '    """Half."""\n\n    # as it says\n    return (x)*')
    edit("lab_measures.py", "{}", "dict()")
    moved = tmp_path.with_name(f"{tmp_path.name}_moved")
    shutil.move(tmp_path, moved)
    monkeypatch.chdir(moved)
    assert lab("resume=run", "trust=true", "episodes=6")[::2] == (0, "")
    assert_same_files("run", "reference", board=False)


@pytest.mark.slow
def test_an_edit_during_a_multirun_counts_for_its_later_jobs_too(lab, command):
    lab(*OWN, "hydra.run.dir=first")
    edit("at_import.txt", "1", "0.5")
    edit("lab_constants.py", "0.5", "0.25")
    command(*OWN)  # in the same process, with the modules as they were
    assert "a change to at_import.txt, lab_constants.py;" in lab("resume=run", "trust=true")[2]


@pytest.mark.slow
def test_a_requeued_job_notices_a_change(lab, monkeypatch):
    lab(*OWN)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert lab(*OWN)[0] == 0
    edit("lab_late.py", "1", "0.5")
    assert "a change to lab_late.py;" in lab(*OWN)[2]


@pytest.mark.slow
def test_a_package_of_the_users_counts_although_it_is_installed(lab, monkeypatch):
    Path("site-packages").mkdir()
    shutil.move("lab", "site-packages")
    script = "import sys; sys.path.append('site-packages'); from dopatorch.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", script, *OWN], check=True)
    edit("site-packages/lab/maths.py", "x * ", "x / 2 * ")
    monkeypatch.syspath_prepend("site-packages")
    assert "lab/maths.py" in lab("resume=run", "trust=true")[2]


def test_a_changed_map_is_refused_but_other_line_ends_are_not(command):
    Path("maze.txt").write_text("S..\n..G\n")
    command("experiment=maze", "env.file=maze.txt", *RUN[1:], "episodes=2")
    Path("maze.txt").write_bytes(b"S..\r\n..G\r\n")
    assert command("resume=run", "episodes=3")[0] == 0
    Path("maze.txt").write_text("S.G\n...\n")
    assert "such as a map" in command("resume=run", "episodes=4")[2]


def as_format_1(directory):
    """What release 0.1.0 stored."""
    config, saved = Path(directory, "config.yaml"), Path(directory, "checkpoints/last.pt")
    tables = checkpoint._tables(dopatorch.load(directory, trust=True).run, version=1)
    content = yaml.safe_load(config.read_text()) | {"format_version": 1}
    del content["release"]
    config.write_text(yaml.safe_dump(content, sort_keys=False))
    content = torch.load(saved) | {"format_version": 1, "tables": tables}
    content["extra"] = {key: content["extra"][key] for key in ("board", "definition")}
    torch.save(content, saved)


def test_a_run_of_format_1_opens_redraws_and_resumes(lab):
    lab(*OWN, "episodes=6", "hydra.run.dir=reference")
    lab(*OWN)
    as_format_1("run")
    assert dopatorch.load("run").learner(0, trust=True).agent.alpha.item() == 0.5
    assert lab("report", "run", "trust=true")[0] == 0
    status, _, errors = lab("resume=run", "trust=true", "episodes=6")
    assert status == 0
    assert "a change cannot be noticed" in errors
    assert_same_files("run", "reference", board=False)
    edit("lab_late.py", "1", "0.5")
    assert lab("resume=run", "trust=true", "episodes=7")[0] == 2


def test_resume_auto_keeps_the_defaults_of_the_release_that_started_the_run(command):
    same = (*RUN, "episodes=3", "resume=auto")
    command(*same)
    edit("run/config.yaml", "description: ", "description: Older. ")
    assert "other settings" in command(*same)[2]  # as if a config file had been edited
    as_format_1("run")
    assert command(*same, "threads=1")[0] == 0
    assert "Older." in Path("run/config.yaml").read_text()
    assert "other settings" in command(*same, "agent.alpha=0.01")[2]
