"""Lets a path on the command line hold any character, although Hydra's grammar gives many a meaning."""

import os
import re

from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from dopatorch.experiments import loader

PATH_KEY = re.compile(r"\+*(data|resume|init_from|.*[._](file|path|dir|subdir|folder))")
PLAIN = re.compile(r"[\w.-]+", re.ASCII)  # a word or a number, which Hydra's slow parser need not try


def quoted(override: str) -> str:
    """The override, with quotes around each path in it that Hydra would refuse or misread.

    A path is the value of a key such as `file` or `dir`, or any value that Hydra cannot read and that names a
    file. Paths that are swept or listed are told apart at their commas, unless the whole names a file.
    """
    key, equals, value = override.partition("=")
    is_path = PATH_KEY.fullmatch(key)
    if not equals or value in ("", "null") or (PLAIN.fullmatch(value) and not is_path):
        return override
    parsed = _parsed(value)
    if parsed and not is_path:
        return override
    if _exists(value):
        return f"{key}={_literal(value)}"
    listed = value.startswith("[") and value.endswith("]")
    paths = [each.strip() for each in (value[1:-1] if listed else value).split(",")]
    if (listed or len(paths) > 1) and not key.startswith("hydra") and any(map(_exists, paths)):
        joined = ",".join(each if each[:1] in "'\"" else _literal(each) for each in paths)
        return f"{key}=[{joined}]" if listed else f"{key}={joined}"
    if not is_path or (parsed and _is_hydras_own(key, value)):
        return override
    return f"{key}={_literal(value)}"


def unquoted(value: str) -> str:
    """The text that Hydra reads from the value of an override."""
    text = _read(value)
    return text if isinstance(text, str) else value


def _read(value: str) -> object:
    """What Hydra makes of a single value, or None if it is a sweep or cannot be read."""
    parsed = _parsed(value)
    return parsed.value() if parsed and not parsed.is_sweep_override() else None


def _parsed(value: str) -> Override | None:
    """Hydra's reading of a value, or None if it has none."""
    try:
        return loader.parsed(f"key={value}")
    except HydraException:
        return None


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))


def _is_hydras_own(key: str, value: str) -> bool:
    """Whether a value that names no file was written in Hydra's grammar on purpose."""
    if value[0] in "'\"":
        return True
    if key.startswith("hydra"):  # a new directory, which is never a list or a sweep
        return "\\" in value and os.sep != "\\"
    return "\\" not in value or os.sep != "\\"


def _literal(path: str) -> str:
    """The path as a value that Hydra reads back unchanged, in quotes only if it needs them."""
    path = os.path.expanduser(path)
    return path if _read(path) == path else QuotedString(path, Quote.single).with_quotes()
