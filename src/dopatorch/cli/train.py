"""The default command: train, alone or as one job of a multirun, or resume."""

import functools

import yaml

from dopatorch.cli.hydra_app import launch, parse
from dopatorch.errors import SettingError
from dopatorch.experiments import CONF
from dopatorch.experiments.compose import addable, composer, key_of
from dopatorch.experiments.launch import given_values, resume, run_job
from dopatorch.experiments.launcher import Together, sweeping
from dopatorch.experiments.resolve import tuned_config

ALLOW_CHANGES = "allow_changes"
"""It is about one start of a run, so it is no part of the run's settings."""


def _with_implied_experiment(arguments: list[str]) -> list[str]:
    if parse(arguments).config_name or "experiment" in map(key_of, arguments):
        return arguments
    implied = yaml.safe_load((CONF / "implied.yaml").read_bytes())
    return [f"experiment={implied[each]}" for each in arguments if each in implied][:1] + arguments


def _switch(given: dict[str, str], key: str) -> bool:
    """Take a key that is true or false out of what was given."""
    value = given.pop(key, "false")
    if value.lower() not in ("true", "false"):
        raise SettingError(f"{key}={value} is not valid: it must be true or false")
    return value.lower() == "true"


def main(arguments: list[str]) -> None:
    """Train, resume or show the settings, as the arguments say."""
    arguments = addable(_with_implied_experiment(arguments), "grid", "tuned")
    allow_changes = _switch(given_values(parse(arguments).overrides), ALLOW_CHANGES)
    arguments = [each for each in arguments if key_of(each) != ALLOW_CHANGES]
    flags = parse(arguments)
    given = given_values(flags.overrides)
    if allow_changes and given.get("resume", "null") == "null" and not flags.multirun:
        raise SettingError(f"{ALLOW_CHANGES}=true goes with resume=")
    if flags.cfg and flags.multirun:
        raise SettingError("--cfg shows the settings of one job, so it does not go with --multirun")
    compose = composer(flags.config_name or "config", flags.directories)
    if flags.cfg == "job":
        config = tuned_config(compose, flags.overrides).config
        config.pop("tuned", None)
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    elif given.get("resume", "auto") not in ("auto", "null"):
        trusted = _switch(given, "trust")
        resume(given, trusted, allow_changes)
    else:
        if flags.multirun:
            from dopatorch.experiments.effects import check_sweep  # it imports torch

            check_sweep(compose, flags.overrides)
        task = functools.partial(run_job, allow_changes=allow_changes, command=flags.overrides)
        with sweeping(Together(allow_changes, flags.overrides)):
            launch(task, "config", arguments)
