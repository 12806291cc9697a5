"""The Python interface."""

import os
from pathlib import Path
from typing import Any

from dopatorch.agents import Agent
from dopatorch.envs import Env
from dopatorch.errors import SettingError
from dopatorch.experiments.blueprint import Blueprint
from dopatorch.experiments.unsaved import Unsaved
from dopatorch.training.evaluate import evaluate as evaluate
from dopatorch.training.keeper import finish
from dopatorch.training.results import Results as Results
from dopatorch.training.source import Trained
from dopatorch.training.train import finished_run


def train(
    agent: Agent, env: Env, *, init_from: Results | str | os.PathLike | None = None, **settings: Any
) -> Results:
    """Train a population of copies of `agent`, which itself stays as it is.

    Takes the command's top-level settings: `seed`, `seeds`, `episodes` or `total_steps`, `max_steps`,
    `grid`, `record`, `evaluation`, `dtype`, `device`, `engine`, `threads` and `log_every`. `callbacks` and
    `logger` take Lightning's objects, as its `Trainer` does.

    Args:
        init_from: a run, or its directory, whose weights the learners start from, seed for seed.
    """
    if isinstance(init_from, str | os.PathLike):
        init_from = load(init_from)
    if not isinstance(init_from, Results | None):
        raise SettingError(f"init_from takes Results or a run's directory, not a {type(init_from).__name__}")
    run = finished_run(agent, env, init_from.source if init_from else None, **settings)
    origin = os.getcwd()

    def blueprint() -> Blueprint:
        from dopatorch.experiments.from_python import blueprint_of

        return blueprint_of(agent, env, Results(Trained(run)), origin)

    return Results(Unsaved(run, blueprint))


def experiment(name: str, *overrides: str) -> Results:
    """Run a shipped experiment with the command's overrides, and write no files.

    The experiment's measures are columns of the result's `learners`.
    """
    from dopatorch.experiments.assemble import assemble
    from dopatorch.experiments.compose import composer
    from dopatorch.experiments.effects import check_run
    from dopatorch.experiments.evaluation import Analysis  # `train` needs neither these nor Hydra
    from dopatorch.experiments.resolve import resolve
    from dopatorch.experiments.starting import initialise
    from dopatorch.experiments.watching import watchers_of

    blueprint = resolve(composer("config"), [f"experiment={name}", *overrides])
    Analysis(blueprint)  # a misspelt measure should not wait for the training
    run = assemble(blueprint)
    initialise(run, blueprint)
    check_run(blueprint, run)
    finish(run, watchers_of(run, Path.cwd()))
    source = Unsaved(run, lambda: blueprint)
    _ = source.evaluation  # so that a measure that fails does so here
    return Results(source)


def load(directory: str | os.PathLike, trust: bool = False) -> Results:
    """A stored run, or the merged jobs of a multirun. Tables and learners are read when they are asked for.

    Args:
        trust: whether your own classes and figures, if the run names any, may be imported.
    """
    from dopatorch.experiments.multirun import open_directory

    return Results(open_directory(Path(directory), trust))
