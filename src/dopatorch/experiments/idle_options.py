"""Refuses an option of a measure or a figure that a run is too short, or has no grid, to honour."""

import functools
from collections.abc import Iterator

from dopatorch.analysis.statistics import final_window
from dopatorch.checks import Idle
from dopatorch.errors import SettingError
from dopatorch.experiments.assemble import at_origin
from dopatorch.experiments.blueprint import Blueprint
from dopatorch.experiments.compose import key_of
from dopatorch.experiments.evaluation import Analysis
from dopatorch.studies import basic, conditioning, curves, dopamine, navigation
from dopatorch.training.run import Run


def _idle(entry: functools.partial, run: Run) -> Idle:
    function = entry.func
    options = entry.keywords
    episodes = run.settings.episodes
    last = options.get("last")
    has_window = function in (basic.performance, navigation.convergence)
    if has_window and last and final_window(episodes, last) != last:
        yield "last", f"to leave out the first fifth of the {episodes} episodes"
    if function is navigation.convergence and options.get("window", 1) > episodes:
        yield "window", f"to fit in the {episodes} episodes"
    if function is navigation.latency and options.get("block", 1) > max(1, episodes // 2):
        yield "block", f"to fit twice in the {episodes} episodes"
    if function is navigation.paths and max(options.get("trials", ()), default=0) > episodes:
        yield "trials", f"to be among the {episodes} of the run"
    if function is curves.learning and episodes <= min(options.get("blocks", 0), curves.MOST_BLOCKS):
        yield "blocks", f"to be fewer than the {episodes} episodes"
    keyed = function in (conditioning.against, dopamine.ramp) and "key" in options
    if keyed and options["key"] not in run.points[0]:
        yield "key", "to be a key of the grid"


def _typed(blueprint: Blueprint) -> Iterator[tuple[str, functools.partial]]:
    """An experiment's own options are written for its own length, and give way in a shorter run."""
    for kind in ("measures", "figures"):
        if kind in map(key_of, blueprint.overrides):
            with at_origin(blueprint, trusted=True):
                entries = getattr(Analysis(blueprint), kind)
            yield from ((kind, entry) for entry in entries)


def check_options(blueprint: Blueprint, run: Run) -> None:
    """Refuses an option on the command line that would have no effect on this new run."""
    for kind, entry in _typed(blueprint):
        if idle := next(_idle(entry, run), None):
            name, need = idle
            raise SettingError(
                f"{name}={entry.keywords[name]} of {entry.func.__name__} in {kind} would have no effect: "
                f"it needs {need}"
            )
