"""Where users run it: their paths and config files, Windows, file systems without locks, and schedulers."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from test_resume import RUN, assert_same_files, at_chunk

import dopatorch
from dopatorch import files
from dopatorch.experiments import CONF, paths
from dopatorch.experiments.compose import composer
from dopatorch.training import checkpoint

MAZE = ("experiment=maze", "seeds=1", "episodes=2", "figures=[]")
AWKWARD = "Mäuse [α=1] (it's, {2})"
NAMES = [
    "Mäuse.txt",
    "maze (1).txt",
    "size=3.txt",
    "[a]",
    "a,b",
    "007",
    "true",
    "it's",
    "ends\\",
    "\\\\a",
    "a#b",
]


def read(override):
    return OverridesParser.create().parse_override(paths.quoted(override))


@pytest.mark.parametrize("name", NAMES)
def test_a_path_reaches_the_config_as_it_was_typed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(name).touch()
    for key in ("env.file", "env.new_file", "data", "resume", "hydra.run.dir", "hydra.sweep.dir"):
        assert read(f"{key}={name}").value() == name
        assert paths.quoted(paths.quoted(f"{key}={name}")) == paths.quoted(f"{key}={name}")


@given(st.text("aä1 ()[]{}=,:'\"\\#.", min_size=1).filter(lambda name: name[0] not in "'\""))
def test_a_new_directory_on_windows_may_have_any_name(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "sep", "\\")
        override = paths.quoted(f"hydra.run.dir={name}")
    assert OverridesParser.create().parse_override(override).value() == name


def test_hydras_own_ways_still_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ä.csv").touch()
    assert read("env.file=null").value() is None
    assert read("env.file='a b=c'").value() == read(r"hydra.run.dir=a\ b\=c").value() == "a b=c"
    assert list(read("env.file=choice(a,b)").sweep_iterator()) == ["a", "b"]
    assert read("+agent.table=ä.csv").value() == "ä.csv"
    assert read("+grid.agent.table=[ä.csv,'b c']").value() == ["ä.csv", "b c"]
    assert composer("config")(["hydra.run.dir=ä/${seed}"]).hydra.run.dir == "ä/0"


def test_a_run_in_awkward_places(command):
    Path(AWKWARD, "experiment").mkdir(parents=True)
    Path(AWKWARD, "experiment/maze.yaml").write_text((CONF / "experiment/maze.yaml").read_text())
    Path(AWKWARD, "S=1.txt").write_text("S.G")
    run = f"{AWKWARD}/run'"
    status, _, errors = command(
        *MAZE, "--config-dir", AWKWARD, f"env.file={AWKWARD}/S=1.txt", f"hydra.run.dir={run}"
    )
    assert (status, errors) == (0, "")
    assert command(f"resume={run}", "episodes=3", f"env.file={AWKWARD}/S=1.txt")[0] == 0
    assert command("report", run)[0] == 0
    assert dopatorch.load(run).episodes.episode.tolist() == [0, 1, 2]
    assert "cannot read the map nö (1).txt" in command(*MAZE, "env.file=nö (1).txt")[2]


@pytest.mark.slow
def test_awkward_paths_are_swept_and_gridded(command):
    Path("ä (1).txt").write_text("SG")
    Path("b=[2].txt").write_text("S..G")
    both = "ä (1).txt,b=[2].txt"
    assert command("-m", *MAZE, f"env.file={both}", f"hydra.sweep.dir={AWKWARD}")[0] == 0
    assert command(*MAZE, f"+grid.env.file=[{both}]", "hydra.run.dir=grid")[0] == 0
    swept, gridded = dopatorch.load(AWKWARD).episodes, dopatorch.load("grid").episodes
    assert swept["env.file"].unique().tolist() == both.split(",")
    pd.testing.assert_frame_equal(swept[["env.file", "steps"]], gridded[["env.file", "steps"]])


@pytest.mark.parametrize(
    ("name", "choice"),
    [
        ("env/cliff", ["experiment=cliff"]),
        ("agent/sarsa", ["experiment=cliff", "agent=sarsa"]),
        ("features/place_cells", []),
        ("policy/gibbs", ["policy=gibbs"]),
        ("model/q_learning", ["fit"]),
        ("fit", ["fit"]),
        ("tracks", ["tracks"]),
    ],
)
def test_a_users_config_file_beats_ours(name, choice, command):
    Path("my", name).parent.mkdir(parents=True)
    Path("my", f"{name}.yaml").write_text((CONF / f"{name}.yaml").read_text("utf-8") + "mine: 1\n", "utf-8")
    assert "mine: 1" in command(*choice, "--config-dir", "my", "--cfg", "job")[1]


def test_a_users_experiment_is_the_one_that_runs(command):
    Path("my/experiment").mkdir(parents=True)
    mine = Path("my/experiment/cliff.yaml")
    mine.write_text("# @package _global_\nseeds: 3\nepisodes: 2\nfigures: []\n")
    assert command("--config-dir=my", "experiment=cliff", "hydra.run.dir=run")[0] == 0
    assert command("-m", "-cd", "my", "experiment=cliff", "hydra.sweep.dir=sweep")[0] == 0
    assert len(dopatorch.load("run").episodes) == len(dopatorch.load("sweep").episodes) == 6
    mine.write_text("defaults: [cliff]")
    assert "includes itself" in command("--config-dir=my", "experiment=cliff")[2]
    mine.rename(mine.with_suffix(".yml"))
    assert "rename it cliff.yaml" in command("--config-dir=my", "experiment=cliff")[2]
    assert "does not exist" in command("--config-dir=mine", "--cfg", "job")[2]


@pytest.mark.parametrize("arguments", [["--help"], ["--cfg", "job", "description='α and δ'"]])
def test_redirected_output_keeps_greek_letters_under_a_windows_code_page(arguments):
    done = subprocess.run(
        [sys.executable, "-m", "dopatorch", *arguments],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert set("αδλ") & set(done.stdout.decode("utf-8"))


def hold_open(monkeypatch, name, times=10**9):
    """As on Windows, where a file that another program has open cannot be replaced."""
    refusals = iter(range(times))

    def replace(draft, path, usual=Path.replace):
        if path.name == name and path.exists() and next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return usual(draft, path)

    monkeypatch.setattr(files, "PAUSES", (0, 0, 0))
    monkeypatch.setattr(Path, "replace", replace)


def test_a_reader_of_the_checkpoint_stops_nothing_and_loses_nothing(command):
    command(*RUN, "episodes=4", "hydra.run.dir=reference")
    with pytest.MonkeyPatch.context() as patch:
        hold_open(patch, "last.pt")
        at_chunk(patch, -1, None)
        assert command(*RUN, "episodes=2", "hydra.run.dir=run")[0] == 0
    assert checkpoint.read(Path("run/checkpoints/last.pt"))["reached"] < 2
    assert command("report", "run")[0] == 0
    assert command("resume=run", "episodes=4")[0] == 0
    assert os.listdir("run/checkpoints") == ["last.pt"]
    assert_same_files("run", "reference", board=False)


def test_a_file_that_is_held_is_waited_for_and_then_named(tmp_path, monkeypatch):
    files.write_text(path := tmp_path / "report.html", "old")
    hold_open(monkeypatch, path.name, times=6)
    with pytest.raises(PermissionError, match="close any program"):
        files.write_text(path, "new")
    assert path.read_text() == "old"
    files.write_text(path, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["new"]


def test_a_run_on_another_drive_says_how_to_go_on(command, tmp_path, monkeypatch):
    def across_drives(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    Path("C").mkdir()
    monkeypatch.chdir("C")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os.path, "relpath", across_drives)
        at_chunk(patch, 2, lambda: signal.raise_signal(signal.SIGTERM))
        status, _, errors = command(*RUN, f"hydra.run.dir={tmp_path}/D")
    assert status == 143
    assert f"resume={tmp_path}/D" in errors


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(code, command, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    Path("run").mkdir()
    Path("run/.lock").write_text("4242\nanother-node\n")  # as a killed job would leave it
    assert [command(*MAZE, "hydra.run.dir=run")[0] for _ in range(2)] == [0, 2]
    assert command("resume=run", "episodes=3")[0] == 0


def test_no_stray_lightning_checkpoint_is_loaded_under_slurm(command, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    Path("hpc_ckpt_7.ckpt").write_text("another program's")
    assert command(*MAZE, "logger=csv", "hydra.run.dir=run")[::2] == (0, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2])
def test_a_schedulers_handler_decides_once_the_run_is_saved(number, command, monkeypatch):
    """submitit's passes over SIGTERM, and a job that ended there would never be requeued."""
    saved = []
    usual = signal.signal(number, lambda *_: saved.append(checkpoint.latest(Path("run/checkpoints"))))
    at_chunk(monkeypatch, 1, lambda: signal.raise_signal(number))
    try:
        assert command(*RUN, "episodes=4", "hydra.run.dir=run")[0] == 0
    finally:
        signal.signal(number, usual)
    assert [cohort["t"].max().item() > 97 for content in saved for cohort in content["cohorts"]] == [True]


def test_python_and_conditions_take_awkward_paths_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ä=(1).txt").write_text("SG")
    for override in ("env.file=ä=(1).txt", "conditions={A:['env.file=ä=(1).txt']}"):
        results = dopatorch.experiment("maze", *MAZE[1:], override)
        assert results.learner(0).env.model.start.shape == (2,)
