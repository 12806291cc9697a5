"""Reinforcement learning as the brain might do it, on thousands of learners at once."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dopatorch import agents, core, datasets, envs, learning, nn, rules
    from dopatorch.api import Results, evaluate, experiment, load, train
    from dopatorch.experiments.animals import fit, tracks


def __getattr__(name: str) -> Any:
    """Imports wait until they are needed, so that `dopatorch --help` need not load torch."""
    if name in ("agents", "core", "datasets", "envs", "learning", "nn", "rules"):
        return importlib.import_module(f"dopatorch.{name}")
    if name in ("Results", "evaluate", "experiment", "load", "train"):
        return getattr(importlib.import_module("dopatorch.api"), name)
    if name in ("fit", "tracks"):
        return getattr(importlib.import_module("dopatorch.experiments.animals"), name)
    raise AttributeError(f"module 'dopatorch' has no attribute '{name}'")
