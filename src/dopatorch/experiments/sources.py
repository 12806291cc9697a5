"""The user's own code that a run is made of, and the files that it reads, so that a change is noticed."""

import ast
import functools
import hashlib
import importlib.util
import os
import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from dopatorch.experiments.blueprint import Blueprint

OURS = str(Path(__file__).parents[1]) + os.sep
SYSTEM = (sysconfig.get_path("stdlib") + os.sep, "/proc/", "/sys/", "/dev/", "/etc/", "<")
INSTALLED = re.compile(r"(?:site|dist)-packages[\\/]?(\w*)")
WRITTEN = "written"
"""In place of the digest of a file that the user's code writes, such as a log or a cache."""


def digest(path: str) -> str | None:
    """A file's hash, or None if it cannot be read. Comments, docstrings and layout of Python do not count."""
    try:
        status = os.stat(path)
        return _digest(path, status.st_mtime_ns, status.st_size) if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None


@functools.cache
def _digest(path: str, *_version: int) -> str:
    if tree := _syntax(path):
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [statement for statement in body if not _is_docstring(statement)]
        return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _syntax(path: str) -> ast.Module | None:
    try:
        return ast.parse(Path(path).read_bytes()) if path.endswith(".py") else None
    except (SyntaxError, ValueError, OSError):
        return None


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


class _Observer:
    """Hears from Python of each file that is opened or run. A module is imported once, so there is one."""

    def __init__(self) -> None:
        self.listening = False
        self.packages: set[str] = set()
        """Those that runs name. They are the user's even if they are installed among the libraries."""
        self.code: dict[str, str | None] = {}
        """The digest of each source file as it was when it was run, since it may be edited during a run."""
        self.used: dict[str, dict[str, str | None]] = defaultdict(dict)
        """For each source file, the same of the files that it has run, read or written."""

    def watch(self, module: str) -> None:
        """Start before this module of the user's is imported."""
        package = module.partition(".")[0]
        if package in ("", "dopatorch", "torch", "gymnasium"):
            return
        self.packages.add(package)
        if not self.listening:
            self.listening = True
            sys.addaudithook(self._hear)

    def is_users(self, path: str) -> bool:
        """Whether a file is neither dopatorch's, nor a library's, nor the system's."""
        if installed := INSTALLED.search(path):
            return installed[1] in self.packages
        return not path.startswith((OURS, *SYSTEM))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._ran(getattr(arguments[0], "co_filename", "<"), sys._getframe().f_back)
        elif event == "open" and not isinstance(arguments[0], int):
            name, _, flags = arguments
            self._opened(os.fsdecode(name), bool(flags & os.O_CREAT), sys._getframe().f_back)

    def _ran(self, name: str, frame: FrameType | None) -> None:
        if self.is_users(name):
            path = os.path.abspath(name)
            self.code[path] = digest(path)
            if caller := self._caller(frame):
                self.used[caller][path] = self.code[path]

    def _opened(self, name: str, to_write: bool, frame: FrameType | None) -> None:
        caller = self._caller(frame)
        if caller and "__pycache__" not in name and self.is_users(path := os.path.abspath(name)):
            written = to_write or self.used[caller].get(path) == WRITTEN
            self.used[caller][path] = WRITTEN if written else digest(path)

    def _caller(self, frame: FrameType | None) -> str | None:
        """The user's source file on whose behalf this frame runs, if it is not on ours or a library's own."""
        while frame:
            path = frame.f_code.co_filename
            if self.is_users(path):
                return os.path.abspath(path)
            if path.startswith(OURS) or frame.f_code.co_name == "<module>":
                return None
            frame = frame.f_back
        return None


observer = _Observer()


def _texts(config: Any, users: bool = False) -> Iterator[tuple[str, bool]]:
    """Each string in a config, and whether it is a setting of a class of the user's."""
    if isinstance(config, str):
        yield config, users
    elif isinstance(config, list):
        for each in config:
            yield from _texts(each, users)
    elif isinstance(config, dict):
        users = not str(config["_target_"]).startswith("dopatorch.") if "_target_" in config else users
        yield from _texts(list(config.values()), users)


def _modules(name: str) -> Iterator[ModuleType]:
    """The user's loaded modules along a dotted name: for `a.b.C`, `a` and `a.b`."""
    parts = re.split("[.:]", name)
    for end in range(1, len(parts) + 1):
        module = sys.modules.get(".".join(parts[:end]))
        if module and observer.is_users(getattr(module, "__file__", None) or "<"):
            yield module


@functools.cache
def _imports(module: ModuleType) -> list[str]:
    """The dotted names that a module imports, at its top or within its functions."""
    names = []
    for node in ast.walk(_syntax(str(module.__file__)) or ast.Pass()):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [f"{base}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value != "__main__":
            names.append(node.value)  # it may be given to importlib
    return names


class Sources:
    """The files of one run. They are named from its origin, so that a project can be moved as a whole."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.origin = blueprint.home()
        self.texts = set(_texts([[variant.agent, variant.env] for variant in blueprint.variants]))
        self.known: dict[str, str] = {}

    def _code(self) -> list[str]:
        """The files of the user's modules that the run names, and of those that they import in turn."""
        names = [text for text, _ in self.texts]
        modules: set[ModuleType] = set()
        while names:
            for module in set(_modules(names.pop())) - modules:
                modules.add(module)
                names += _imports(module)
        return [os.path.abspath(str(module.__file__)) for module in modules]

    def _states(self) -> dict[str, str | None]:
        """By absolute path, the digests of the code and of all that it has used."""
        waiting = self._code()
        states = {path: observer.code.get(path) or digest(path) for path in waiting}
        while waiting:
            for path, state in observer.used[waiting.pop()].items():
                if path not in states:
                    waiting.append(path)
                if path not in states or state == WRITTEN:
                    states[path] = state
        # A library written in C opens files unheard, but a setting may name them.
        named = {os.path.abspath(self.origin / text) for text, users in self.texts if users}
        return states | {path: digest(path) for path in named - states.keys()}

    def digests(self) -> dict[str, str]:
        """The digest of each file that the run has used so far, as the file was at its first use."""
        for text, state in self._states().items():
            path = Path(text)
            name = (path.relative_to(self.origin) if path.is_relative_to(self.origin) else path).as_posix()
            if state and (name not in self.known or state == WRITTEN):
                self.known[name] = state
        return dict(self.known)

    def changed_since(self, saved: dict[str, str]) -> list[str]:
        """The names of the files that differ from a checkpoint's, or that it did not use."""
        now = self.digests()
        changed = {name for name, state in now.items() if state not in saved.values() and name not in saved}
        for name, state in saved.items():
            current = digest(str(self.origin / name))
            moved = current is None and state in now.values()
            if state != WRITTEN and current != state and not moved:
                changed.add(name)
            elif name not in now:  # it may not be read again, but what was learnt depends on it
                self.known[name] = state
        return sorted(name for name in changed if now.get(name) != WRITTEN)
