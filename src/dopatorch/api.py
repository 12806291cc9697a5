"""The Python interface."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dopatorch.agents import Agent
from dopatorch.envs import Env
from dopatorch.training.effects import require_effects
from dopatorch.training.evaluate import evaluate as evaluate
from dopatorch.training.recipe import recipe
from dopatorch.training.results import Results
from dopatorch.training.run import Run

if TYPE_CHECKING:
    from dopatorch.experiments.stored import Runs


def train(agent: Agent, env: Env, **settings: Any) -> Results:
    """Train a population of copies of `agent`, which itself stays as it is.

    Takes the command's top-level settings: `seed`, `seeds`, `episodes`, `max_steps`, `grid`, `record`,
    `dtype`, `device`, `engine` and `threads`.
    """
    run = Run.checked(recipe(agent, env, settings.get("max_steps")), **settings)
    require_effects(run)
    run.finish()
    return Results(run)


def experiment(name: str, *overrides: str) -> Results:
    """Run a shipped experiment with the command's overrides, and write no files.

    The experiment's measures are columns of the result's `learners`.
    """
    from dopatorch.experiments.assemble import assemble
    from dopatorch.experiments.compose import composer
    from dopatorch.experiments.effects import check_run
    from dopatorch.experiments.evaluation import Analysis  # `train` needs neither these nor Hydra
    from dopatorch.experiments.resolve import resolve

    blueprint = resolve(composer("config"), [f"experiment={name}", *overrides])
    analysis, run = Analysis(blueprint), assemble(blueprint)
    check_run(blueprint, run)
    run.finish()
    return analysis.evaluate(Results(run)).results


def load(directory: str | os.PathLike) -> "Runs":
    """A stored run, or the merged jobs of a multirun."""
    from dopatorch.experiments.stored import Runs

    return Runs.find(Path(directory))
