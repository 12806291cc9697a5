"""Reinforcement learning as the brain might do it, on thousands of learners at once."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dopatorch import agents, core, datasets, envs, nn, rules
    from dopatorch.api import Results, evaluate, experiment, load, train
    from dopatorch.experiments.animals import fit, signals, tracks

_MODULES = ("agents", "core", "datasets", "envs", "learning", "nn", "rules", "spaces")
_HOMES = {
    **dict.fromkeys(("Results", "evaluate", "experiment", "load", "train"), "dopatorch.api"),
    **dict.fromkeys(("fit", "signals", "tracks"), "dopatorch.experiments.animals"),
}


def __getattr__(name: str) -> Any:
    """Imports wait until they are needed, so that `dopatorch --help` need not load torch."""
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in _MODULES:
        return importlib.import_module(f"dopatorch.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'dopatorch' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*_MODULES, *_HOMES]
