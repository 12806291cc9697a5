"""The version of the format in which runs are stored."""

from pathlib import Path

from dopatorch.errors import SettingError

FORMAT_VERSION = 2
"""Version 2 adds the release to config.yaml, and the digests of the user's files to checkpoints."""


def check_format(path: Path, version: object) -> None:
    """Refuse a file that a later dopatorch wrote."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise SettingError(
            f"{path} has format version {version!r}, and this dopatorch reads up to {FORMAT_VERSION}"
        )
