"""Whose code something is: dopatorch's, a library's or the user's."""

import functools
import sys
import sysconfig
from pathlib import Path
from typing import Any

from torch import nn

_STANDARD = sysconfig.get_path("stdlib")


def module_of(thing: Any) -> str:
    """The name of the module that defines a class or a function."""
    name = getattr(thing, "__module__", None)
    return name if isinstance(name, str) else ""


def package_of(module: str) -> str:
    return module.partition(".")[0]


@functools.cache
def is_library(module: str) -> bool:
    """Whether the module of this name is dopatorch, part of Python, or an installed package."""
    package = package_of(module)
    if package in ("dopatorch", "torch", "numpy", "pybind11_builtins", *sys.builtin_module_names):
        return True
    if package.startswith("namedtuple_"):  # the code that Python writes for a named tuple
        return True
    if package == "__main__" or package not in sys.modules:
        return False
    loaded = sys.modules[package]
    places = list(getattr(loaded, "__path__", ())) or [getattr(loaded, "__file__", None)]
    if places[0] is None:
        return False
    if package in sys.stdlib_module_names and places[0].startswith(_STANDARD):
        return True
    return _holds_installed_packages(Path(places[0]).parent)


@functools.cache
def _holds_installed_packages(folder: Path) -> bool:
    """True of site-packages, and of the folders that a cluster's modules put on PYTHONPATH."""
    return any(folder.glob("*.dist-info"))


def is_shipped(module: nn.Module) -> bool:
    """Whether the module's own class comes with dopatorch or torch."""
    return _is_shipped(type(module))  # type: ignore[arg-type]


@functools.lru_cache(1024)
def _is_shipped(kind: type) -> bool:
    return package_of(module_of(kind)) in ("dopatorch", "torch")


def is_all_shipped(root: nn.Module) -> bool:
    return all(map(is_shipped, root.modules()))
