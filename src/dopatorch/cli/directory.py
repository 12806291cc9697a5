"""An output directory belongs to one run."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from dopatorch.errors import SettingError

LOCK = ".lock"
RESULTS = ("config.yaml", "checkpoints", "figures", "report.html", "summary.json", "*.parquet")


@contextlib.contextmanager
def claim(directory: Path) -> Iterator[None]:
    """Keep other runs out until the block or the process ends. A directory that stays empty is removed."""
    lock = filelock.FileLock(directory / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise SettingError(f"another run is working in {directory}") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if [path.name for path in directory.iterdir()] == [LOCK]:
                (directory / LOCK).unlink()
                directory.rmdir()
        lock.release()


@contextlib.contextmanager
def fresh_run(directory: Path) -> Iterator[None]:
    """`claim`, for a run that must find no earlier results."""
    with claim(directory):
        for path in (path for pattern in RESULTS for path in directory.glob(pattern)):
            raise SettingError(f"{directory} already has a {path.name}; name a new directory")
        yield
