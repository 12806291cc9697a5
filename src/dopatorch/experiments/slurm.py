"""Keeps a job alive while Slurm preempts it, since one that ends by itself is not queued again."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator


def was_requeued() -> bool:
    """Whether Slurm has started this job before."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0


def _is_preempted() -> bool:
    query = ["scontrol", "show", "job", os.environ["SLURM_JOB_ID"]]
    try:
        job = subprocess.run(query, capture_output=True, timeout=10).stdout.split()
    except (OSError, subprocess.TimeoutExpired):
        return False
    chosen = any(field.startswith(b"PreemptTime=") and field != b"PreemptTime=None" for field in job)
    return chosen and b"JobState=RUNNING" in job


def _stop_unless_preempted(number: int, _: object) -> None:
    if not _is_preempted():
        sys.exit(128 + number)


@contextlib.contextmanager
def outlasting_preemption() -> Iterator[None]:
    """Pass over the SIGTERM that starts a job's grace time. submitit's jobs do so by themselves."""
    needed = (
        "SLURM_JOB_ID" in os.environ
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if needed:
        signal.signal(signal.SIGTERM, _stop_unless_preempted)
    try:
        yield
    finally:
        if needed:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
