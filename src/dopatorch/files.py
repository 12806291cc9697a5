"""Writing a file whole or not at all, and naming one to the user."""

import contextlib
import os
import shlex
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)  # seconds


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path`, which takes its place only if the block completes."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while any program, such as a virus scanner, has either file open."""
    for pause in PAUSES:
        try:
            draft.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    try:
        draft.replace(path)
    except PermissionError:
        raise PermissionError(f"cannot replace {path}; close any program that has it open") from None


def for_shell(path: Path) -> str:
    """A path as the user would type it: from the working directory if it lies there, and quoted as needed."""
    text = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return subprocess.list2cmdline([text]) if os.name == "nt" else shlex.quote(text)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole, and make its folder if there is none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """`write_bytes`, in UTF-8."""
    write_bytes(path, text.encode())


def write_tables(directory: Path, **tables: "pd.DataFrame") -> None:
    """Each as `NAME.parquet`."""
    for name, table in tables.items():
        with replacing(directory / f"{name}.parquet") as draft:
            table.to_parquet(draft, index=False)
