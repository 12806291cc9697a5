"""A progress bar for long calls."""

import sys
import threading

from tqdm import tqdm

QUIET_SECONDS = 2.0
LAYOUT = "{desc}: {percentage:3.0f}% |{bar}| {n:,.0f} of {total:,} {unit}s [{elapsed}, {remaining} to go]"


class _Bar(tqdm):
    """Without the thread and the semaphore that tqdm would leave in the process."""

    monitor_interval = 0
    _lock = threading.RLock()


def progress_bar(total: int, description: str, unit: str) -> tqdm:
    """A bar that shows in a terminal or a notebook, once the work has lasted for two seconds."""
    watched = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    return _Bar(
        desc=description,
        total=total,
        unit=unit,
        bar_format=LAYOUT,
        delay=QUIET_SECONDS,
        miniters=0,
        leave=False,
        disable=not watched,
    )
