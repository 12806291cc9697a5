"""An output directory belongs to one run."""

import contextlib
import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from dopatorch.errors import SettingError

log = logging.getLogger(__name__)
LOCK = ".lock"
RESULTS = ("config.yaml", "checkpoints", "figures", "report.html", "summary.json", "*.parquet")


def _has_locks(directory: Path) -> bool:
    """Some network file systems have none. filelock would leave a marker there, which outlives a kill."""
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=directory) as probe:
        try:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@contextlib.contextmanager
def claim(directory: Path) -> Iterator[None]:
    """Keep other runs out until the block or the process ends. A directory that stays empty is removed."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / LOCK, blocking=False)
    try:
        if _has_locks(directory):
            lock.acquire()
        else:
            log.warning("%s cannot be locked, so do not resume this run while it is going.", directory)
    except filelock.Timeout:
        raise SettingError(f"another run is working in {directory}") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if {path.name for path in directory.iterdir()} <= {LOCK}:
                (directory / LOCK).unlink(missing_ok=True)
                directory.rmdir()
        lock.release()


@contextlib.contextmanager
def fresh_run(directory: Path) -> Iterator[None]:
    """`claim`, for a run that must find no earlier results."""
    with claim(directory):
        require_no_results(directory)
        yield


def require_no_results(directory: Path) -> None:
    """Raise if a new run would write over an earlier one."""
    if found := [path for pattern in RESULTS for path in directory.glob(pattern)]:
        raise SettingError(f"{directory} already has a {found[0].name}; name a new directory")
