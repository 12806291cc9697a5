"""Nothing is lost or doubled when a run is stopped, and no run overwrites another."""

import errno
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import events

import dopatorch
from dopatorch.experiments.directory import claim
from dopatorch.training import checkpoint, keeper
from dopatorch.training.run import Run

RUN = (
    "experiment=cliff", "seeds=3", "+grid.agent.alpha=[0.2,0.5]", "policy.schedule.kind=inverse",
    "figures=[]", "record.seeds=2",
)  # fmt: skip


def assert_same_files(ours, theirs, board=True):
    for name in ("episodes", "learners", "trace"):
        frames = (pd.read_parquet(Path(each) / f"{name}.parquet") for each in (ours, theirs))
        pd.testing.assert_frame_equal(*frames, check_exact=True)
    if board:
        logged = [
            [x for x in events(each) if not x[1].startswith(("speed", "_hparams"))] for each in (ours, theirs)
        ]
        assert logged[0] == logged[1]
        assert logged[0]


@pytest.fixture
def reference(command):
    command(*RUN, "episodes=40", "hydra.run.dir=reference")
    return "reference"


def at_chunk(monkeypatch, number, action):
    """Short chunks, each of them logged, every third of them saved, and `action` after one of them."""
    advance, count = Run.advance, iter(range(10**9))
    monkeypatch.setattr(keeper, "LOG_SECONDS", 0)
    monkeypatch.setattr(keeper._Pace, "due", property(lambda pace: pace.seconds == 0 or Run.chunks % 3 == 0))

    def chunk(run):
        advance(run, 97)
        Run.chunks = next(count)
        if Run.chunks == number:
            action()

    monkeypatch.setattr(Run, "chunks", 0, raising=False)
    monkeypatch.setattr(Run, "advance", chunk)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_resume_completes_it(number, command, reference):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start ignoring it
    with pytest.MonkeyPatch.context() as patch:
        at_chunk(patch, 20, lambda: os.kill(os.getpid(), number))
        status, _, errors = command(*RUN, "episodes=40", "hydra.run.dir=run")
    assert status == 128 + number
    assert "resume=run" in errors
    assert 0 < checkpoint.read(Path("run/checkpoints/last.pt"))["reached"] < 40
    assert command("resume=run")[0] == 0
    assert_same_files("run", reference)


def test_a_full_disk_is_an_error_that_leaves_the_last_checkpoint_whole(command, reference):
    class Full(io.FileIO):
        def write(self, data):
            if self.tell() > 1000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    def opened(path, mode="r", *more, usual=Path.open, **options):
        return Full(path, mode) if mode == "wb" else usual(path, mode, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        at_chunk(patch, 22, lambda: patch.setattr(Path, "open", opened))
        status, _, errors = command(*RUN, "episodes=40", "hydra.run.dir=run")
    assert status == 1
    assert "No space left" in errors
    assert os.listdir("run/checkpoints") == ["last.pt"]
    with open(next(Path("run/tensorboard").glob("0_*/events*")), "ab") as file:
        file.write(b"half a record")
    assert command("resume=run")[0] == 0
    assert_same_files("run", reference)


@pytest.mark.parametrize("sign", ["config.yaml", "checkpoints/last.pt"])
def test_sigkill(sign, command, reference):
    """Killed during its imports, or in the moments after a checkpoint."""
    impatient = (
        "from dopatorch.cli.main import main; import sys\n"
        "if sys.argv[1] != 'config.yaml':\n"
        "    from dopatorch.engine import pace\n"
        "    from dopatorch.training import keeper\n"
        "    keeper.CHECKPOINT_SECONDS, keeper.CHORE_SHARE, pace.CHUNK_SECONDS = 0, 1e9, 1e-4\n"
        "main(sys.argv[2:])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", impatient, sign, *RUN, "episodes=40", "hydra.run.dir=run"]
    ) as job:
        while not Path("run", sign).exists():
            assert job.poll() is None
            time.sleep(0.005)
        job.kill()
    assert not Path("run/summary.json").exists()
    assert command("resume=run")[0] == 0
    assert_same_files("run", reference)


def test_a_finished_run_can_be_extended_or_resumed_to_no_effect(command, reference):
    command(*RUN, "episodes=25", "hydra.run.dir=run")
    assert command("resume=run", "episodes=40", "threads=1")[0] == 0
    assert_same_files("run", reference, board=False)
    curve = [
        step for folder, tag, step, _ in events("run") if folder.startswith("0") and tag == "episode/return"
    ]
    assert curve == list(range(40))
    assert dopatorch.load(".").ranking.seeds.tolist() == [3, 3]  # both runs now have 40 episodes
    assert command("resume=reference")[0] == 0
    assert_same_files("run", reference, board=False)
    assert len([x for x in events(reference) if x[1] == "result/mean_return"]) == 2


class Evil:
    def __reduce__(self):
        return os.mkdir, ("pwned",)


def test_what_resume_refuses(command, reference):
    def refusal(*arguments):
        status, _, errors = command("resume=reference", *arguments)
        assert status == 2
        return errors

    path, config = Path("reference/checkpoints/last.pt"), Path("reference/config.yaml")
    whole, text = path.read_bytes(), config.read_text()
    assert "conflicts" in refusal("seeds=9")
    assert "fewer than" in refusal("episodes=9")
    path.write_bytes(whole[:-50])
    assert "damaged" in refusal()
    path.write_bytes(whole[: len(whole) // 3] + b"?" * 80 + whole[len(whole) // 3 + 80 :])
    assert "damaged" in refusal()
    torch.save(Evil(), path)
    assert "damaged" in refusal()
    assert not Path("pwned").exists()
    torch.save({"format_version": 99}, path)
    assert "format version 99" in refusal()
    path.write_bytes(whole)
    assert config.read_text() == text
    config.write_text(text.replace("dopatorch.envs.Cliff", "antigravity.Cliff"))
    assert "trust=true" in refusal()
    config.write_text(text.replace("lam: 0.0", "lam: 0.5"))
    assert "does not fit" in refusal()
    config.write_text(text.replace("epsilon: 0.1", "epsilon: 0.3"))
    assert "has been edited" in refusal()
    config.unlink()
    assert "holds no run" in refusal()


def test_a_run_never_overwrites_another(command, reference):
    before = Path("reference/episodes.parquet").read_bytes(), Path("reference/config.yaml").read_bytes()
    for again in ([], ["resume=auto"]):
        assert command(*RUN, "episodes=3", "hydra.run.dir=reference", *again)[0] == 2
    assert before == (
        Path("reference/episodes.parquet").read_bytes(),
        Path("reference/config.yaml").read_bytes(),
    )
    with claim(Path("busy")):
        assert "another run is working" in command(*RUN, "hydra.run.dir=busy")[2]
    Path("file").touch()
    assert command(*RUN, "hydra.run.dir=file/run")[0] == 1


def test_resume_auto_continues_the_same_run(command):
    assert [command(*RUN, "episodes=3", "resume=auto", "hydra.run.dir=run")[0] for _ in range(2)] == [0, 0]


def test_a_stored_learner_is_a_torch_module_that_can_be_evaluated(command):
    command("experiment=cliff", "seeds=2", "figures=[]", "hydra.run.dir=run")
    learner = dopatorch.load("run").learner(1)
    trained = dopatorch.experiment("cliff", "seed=1", "seeds=1").learner(0)
    assert learner.agent.state_dict()["value.weight"].equal(trained.agent.value.weight)
    learner.agent.policy.epsilon.zero_()
    assert dopatorch.evaluate(learner, episodes=5)["return"].tolist() == [-13] * 5
    novice = dopatorch.experiment("cliff", "seeds=1", "episodes=1", "max_steps=100").learner(0)
    assert dopatorch.evaluate(novice, episodes=300).steps[-50:].mean() > 90  # it would have learnt by now
