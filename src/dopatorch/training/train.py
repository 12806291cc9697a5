"""Trains an agent on a task, for `dopatorch.train` and for the packages below it."""

import dataclasses
from typing import Any

from dopatorch.agents import Agent
from dopatorch.envs import Env
from dopatorch.training.effects import require_effects
from dopatorch.training.keeper import finish
from dopatorch.training.recipe import recipe
from dopatorch.training.run import Run
from dopatorch.training.source import Source
from dopatorch.training.transfer import initial_weights


def finished_run(
    agent: Agent,
    env: Env,
    init_from: Source | None = None,
    callbacks: Any = None,
    logger: Any = None,
    **settings: Any,
) -> Run:
    """The run of copies of `agent` with these settings, checked and trained to its end."""
    run = Run.checked(recipe(agent, env, settings.get("max_steps")), **settings)
    require_effects(run, watched=bool(callbacks or logger))
    if init_from:
        run.settings = dataclasses.replace(run.settings, init_from=init_from.address)
        run.start_from(initial_weights(run, init_from))
    watchers = None
    if callbacks or logger:
        from dopatorch.training.watchers import Watchers

        watchers = Watchers(run, callbacks, logger)
    finish(run, watchers)
    return run
