"""From configs to runs, and from runs to their files and reports."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
"""Inside the package when installed from a wheel, and at the top of the checkout otherwise."""

GROUPS = ("env", "agent", "features", "policy")
"""The config groups whose options name a class, each under a top-level key of its own."""
