"""Settings as TensorBoard needs them: in the name of a run, and in a row of the HParams table."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

LONGEST_VALUE = 60  # characters, of a map or a part
LONGEST_FOLDER = 200  # bytes, of the 255 that file systems allow
OPTIONS = ("experiment", "condition", "agent", "env", "features", "policy", "metric")
"""The keys whose values are names, even those that look like numbers."""


def run_name(settings: Mapping[str, Any]) -> str:
    """A relative path with every value, such as "agent=sarsa,alpha=0.1". A long one has several folders."""
    folders: list[str] = []
    for key, value in settings.items():
        short = key.rpartition(".")[2]
        is_ambiguous = sum(other.rpartition(".")[2] == short for other in settings) > 1
        text = f"{value:.6g}" if isinstance(value, float) else str(value)[:LONGEST_VALUE]
        piece = re.sub(r"[^\w=.+-]+", "_", f"{key if is_ambiguous else short}={text}").rstrip(".")
        if folders and len(f"{folders[-1]},{piece}".encode()) <= LONGEST_FOLDER:
            folders[-1] += f",{piece}"
        else:
            folders.append(piece)
    return "/".join(folders)


def _spelt_out(match: re.Match) -> str:
    name = unicodedata.name(match[0], "")
    if name.startswith("GREEK"):
        return name.split()[-1].lower().replace("lamda", "lambda")
    return "_"


def hparam(key: str, value: Any) -> tuple[str, float | str]:
    """A setting's column in the HParams table, and its value there.

    The table hides rows where a column mixes numbers and text, even across runs, so text has its own column.
    It also hides those whose text JSON would escape, so that is made plain ASCII.
    """
    text = str(value)
    with contextlib.suppress(ValueError):
        if key not in OPTIONS and math.isfinite(number := float(text)):
            return key, number
    text = {"None": "null", "nan": "null", "True": "true", "False": "false"}.get(text, text)
    text = re.sub(r'[^ -~]|["\\]', _spelt_out, text)
    return key if key in OPTIONS else f"{key} (text)", text
