"""Runs a function as a Hydra application."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from dopatorch.errors import SettingError, complain
from dopatorch.experiments import CONF
from dopatorch.experiments.compose import composer, composing_once, explained, loader_of, prepared

VALUE_FLAGS = (("--config-dir", "-cd"), ("--config-name", "-cn"), ("--cfg", "-c"), ("--package", "-p"))


def _is_override(argument: str) -> bool:
    return argument.startswith("~") or ("=" in argument and not argument.startswith("-"))


def parse(arguments: list[str]) -> argparse.Namespace:
    """The flags that dopatorch itself heeds, and the overrides."""
    parser = argparse.ArgumentParser(add_help=False)
    for names in VALUE_FLAGS:
        parser.add_argument(*names)
    parser.add_argument("--multirun", "-m", action="store_true")
    flags, rest = parser.parse_known_args(arguments)
    flags.overrides = prepared([each for each in rest if _is_override(each)])
    flags.others = [each for each in rest if not _is_override(each)]
    flags.directories = [os.path.abspath(os.path.expanduser(flags.config_dir))] if flags.config_dir else []
    return flags


def _reporting(task: Callable[[DictConfig], Any], config: DictConfig) -> Any:
    try:
        return task(config)
    except Exception as error:
        running = HydraConfig.get()
        if running.mode == RunMode.MULTIRUN:  # Hydra goes on, and in the end reports only the first
            complain(error, f"job {running.job.num}")
        elif isinstance(error, SettingError | OSError):
            sys.exit(complain(error))  # past Hydra, which would add lines of its own
        raise


@composing_once()
def launch(task: Callable[[DictConfig], Any], name: str, arguments: list[str]) -> None:
    """Run `task` on the config `name`, once or as a multirun."""
    flags = parse(arguments)
    name = flags.config_name or name
    shown = [f"--{flag}={value}" for flag in ("cfg", "package") if (value := getattr(flags, flag))]
    mode = ["--multirun"] if flags.multirun else []
    arguments = [*flags.overrides, *flags.others, *shown, *mode]  # Hydra wants no flag between overrides
    with (
        explained(composer(name, flags.directories), flags.overrides),
        mock.patch("hydra._internal.hydra.ConfigLoaderImpl", return_value=loader_of(flags.directories)),
        mock.patch.object(sys, "argv", ["dopatorch", *arguments]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),  # so that errors reach us
        mock.patch.object(argparse.ArgumentParser, "_check_help", create=True),  # Hydra 1.3 on Python 3.14
    ):
        hydra.main(str(CONF), name, "1.3")(lambda config: _reporting(task, config))()
