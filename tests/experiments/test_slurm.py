"""Jobs on a real Slurm of one node, which the tests start on the loopback address and stop again."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from test_resume import assert_same_files

from dopatorch.training import checkpoint

PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch", "srun", "scontrol", "scancel", "squeue")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(shutil.which, PROGRAMS)) or os.geteuid() != 0, reason="needs Slurm, munge and root"
    ),
]
DOPATORCH = (sys.executable, "-m", "dopatorch")
RUN = ("experiment=cliff", "agent._target_=dawdler.Dawdler", "seeds=3", "episodes=400", "figures=[]")
DAWDLER = """
import os, time
from dopatorch.agents import QLearning
from dopatorch.training.run import Run

class Dawdler(QLearning):
    pass

def dawdle(run, advance=Run.advance):
    advance(run, 20)
    time.sleep(0.3)

if "SLURM_JOB_ID" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:  # so that it can be caught
    Run.advance = dawdle
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.strip()


def wait_for(condition, seconds=240):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, output("scontrol", "show", "job")
        time.sleep(0.5)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(*command):
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def cluster():
    """One core, on which the partition `urgent` preempts `patient`."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # short enough for a socket's name
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": "localhost(127.0.0.1)",
            "SlurmctldPort": free_port(),
            "SlurmdPort": free_port(),
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "SlurmUser": "root",
            "AuthInfo": f"socket={home}/munge,cred_expire=10",  # a requeued job waits that long
            "StateSaveLocation": home,
            "SlurmdSpoolDir": home / "spool",
            "SlurmctldPidFile": home / "controller.pid",
            "SlurmdPidFile": home / "node.pid",
            "ProctrackType": "proctrack/linuxproc",
            "MailProg": shutil.which("true"),
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_Core",
            "SchedulerParameters": "sched_interval=2",
            "PreemptType": "preempt/partition_prio",
            "PreemptMode": "REQUEUE",
            "KillWait": 5,
            "SlurmdParameters": "config_overrides",
            "NodeName": "localhost NodeAddr=127.0.0.1 CPUs=1 RealMemory=16000",
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        lines.append("PartitionName=patient Nodes=ALL Default=YES PriorityTier=1 GraceTime=10")
        lines.append("PartitionName=hasty Nodes=ALL PriorityTier=1")
        lines.append("PartitionName=urgent Nodes=ALL PriorityTier=2")
        (home / "slurm.conf").write_text("\n".join(lines) + "\n")
        # Before any of Slurm's commands, which would otherwise look for another cluster.
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(home / "slurm.conf"))
        subprocess.run(["mungekey", "--create", "--keyfile", home / "key"], check=True)
        files = {"key-file": "key", "socket": "munge", "pid-file": "munge.pid", "seed-file": "seed"}
        options = [f"--{option}={home / name}" for option, name in files.items()]
        stack.enter_context(running("munged", "--foreground", "--force", *options))
        wait_for((home / "munge").exists)
        stack.enter_context(running("slurmctld", "-D"))
        stack.enter_context(running("slurmd", "-D", "-N", "localhost"))
        wait_for(lambda: "State=IDLE " in output("scontrol", "show", "node"), 60)
        yield


@pytest.fixture(autouse=True)
def project(cluster, tmp_path, monkeypatch):
    (tmp_path / "Mäuse (1)").mkdir()
    monkeypatch.chdir(tmp_path / "Mäuse (1)")
    Path("dawdler.py").write_text(DAWDLER)
    Path("hpc_ckpt_1.ckpt").write_text("another program's, which nothing may load")
    yield
    output("scancel", "--user=root")
    wait_for(lambda: not output("squeue", "--noheader"))


def submitted(*overrides):
    launcher = [f"hydra.launcher.{each}" for each in ("cpus_per_task=1", *overrides)]
    return running(*DOPATORCH, "-m", *RUN, "hydra/launcher=slurm", *launcher)


def training():
    """Waits for the first checkpoint. Returns the job's number and its run's directory."""
    saved = wait_for(lambda: next(Path().glob("outputs/**/last.pt"), None))
    return output("squeue", "--noheader", "--format=%i"), saved.parents[1]


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", output("scontrol", "show", "job", job))[1]


def preempt():
    subprocess.run(["sbatch", "--partition=urgent", "--wrap=true"], check=True)


def assert_goes_on_as_if_uninterrupted(job, directory):
    wait_for(lambda: field(job, "JobState") == "PENDING")
    (cohort,) = checkpoint.latest(directory / "checkpoints")["cohorts"]
    assert cohort["agent.value.weight"].any()
    assert cohort["episode"].max() < 400
    wait_for(lambda: field(job, "JobState") in ("COMPLETED", "FAILED"))
    assert (field(job, "JobState"), field(job, "Restarts")) == ("COMPLETED", "1")
    subprocess.run([*DOPATORCH, *RUN, "hydra.run.dir=reference"], check=True)
    assert_same_files(directory, "reference")


@pytest.mark.parametrize("partition", ["patient", "hasty"])
def test_a_preempted_job_is_requeued(partition):
    with submitted(f"partition={partition}") as launcher:
        job, directory = training()
        preempt()
        assert_goes_on_as_if_uninterrupted(job, directory)
        assert launcher.wait(60) == 0


def test_a_job_near_its_time_limit_is_requeued():
    with submitted("timeout_min=3", "signal_delay_s=90") as launcher:
        assert_goes_on_as_if_uninterrupted(*training())
        assert launcher.wait(60) == 0


@pytest.mark.parametrize("starter", ["srun", "exec"])
def test_a_batch_script_is_requeued(starter):
    line = shlex.join([starter, *DOPATORCH, *RUN, "resume=auto", "hydra.run.dir=outputs/run"])
    subprocess.run(["sbatch", "--requeue", f"--wrap={line}"], check=True)
    job, directory = training()
    preempt()
    assert_goes_on_as_if_uninterrupted(job, directory)


def test_a_cancelled_job_stays_cancelled_and_can_be_resumed():
    with submitted():
        job, directory = training()
        output("scancel", job)
        wait_for(lambda: field(job, "JobState") == "CANCELLED", 60)
        assert field(job, "Restarts") == "0"
    subprocess.run([*DOPATORCH, f"resume={directory}", "trust=true"], check=True)
    subprocess.run([*DOPATORCH, *RUN, "hydra.run.dir=reference"], check=True)
    assert_same_files(directory, "reference")
