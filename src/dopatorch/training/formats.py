"""The version of the format in which runs are stored."""

import functools
import importlib.metadata
from pathlib import Path

from dopatorch.errors import SettingError

FORMAT_VERSION = 2
"""Version 2 adds the release to config.yaml, and the digests of the user's files to checkpoints."""


@functools.cache
def release_of(package: str) -> str:
    """An installed package's version. Looking it up takes as long as writing a small run's tables."""
    return importlib.metadata.version(package)


def check_format(path: Path, version: object) -> None:
    """Refuse a file that a later dopatorch wrote."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise SettingError(
            f"{path} has format version {version!r}, and this dopatorch reads up to {FORMAT_VERSION}"
        )
