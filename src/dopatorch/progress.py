"""A progress bar for long calls."""

import sys

from tqdm import tqdm

QUIET_SECONDS = 2.0
LAYOUT = "{desc}: {percentage:3.0f}% |{bar}| {n:,.0f} of {total:,} {unit}s [{elapsed}, {remaining} to go]"


def progress_bar(total: int, description: str, unit: str) -> tqdm:
    """A bar that shows in a terminal or a notebook, once the work has lasted for two seconds."""
    watched = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        bar_format=LAYOUT,
        delay=QUIET_SECONDS,
        leave=False,
        disable=not watched,
    )
