"""Trains an agent on a task, for `dopatorch.train` and for the packages below it."""

from typing import Any

from dopatorch.agents import Agent
from dopatorch.envs import Env
from dopatorch.training.effects import require_effects
from dopatorch.training.recipe import recipe
from dopatorch.training.run import Run


def finished_run(agent: Agent, env: Env, **settings: Any) -> Run:
    """The run of copies of `agent` with these settings, checked and trained to its end."""
    run = Run.checked(recipe(agent, env, settings.get("max_steps")), **settings)
    require_effects(run)
    run.finish()
    return run
