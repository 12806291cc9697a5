"""Runs a function as a Hydra application, with errors that name the key and the nearest valid one."""

import argparse
import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from dopatorch.cli import CONF
from dopatorch.cli.config_files import USER, search_path
from dopatorch.cli.main import complain
from dopatorch.cli.paths import quoted
from dopatorch.errors import SettingError, Unknown

Composer = Callable[[Sequence[str]], DictConfig]
VALUE_FLAGS = (("--config-dir", "-cd"), ("--config-name", "-cn"), ("--cfg", "-c"), ("--package", "-p"))


def composer(name: str, directories: Sequence[str] = ()) -> Composer:
    """Composes the config `name` with some overrides, as Hydra does for the command line."""
    path = search_path(str(CONF), directories)

    def compose(overrides: Sequence[str]) -> DictConfig:
        with _explained(compose, overrides):
            return ConfigLoaderImpl(path).load_configuration(name, list(map(quoted, overrides)), RunMode.RUN)

    return compose


def running_composer(running: Any) -> Composer:
    """The same for the job whose `HydraConfig` is given."""
    return composer(running.job.config_name, own_directories(running))


def own_directories(running: Any) -> list[str]:
    """The directories besides dopatorch's in which a job looks for config files."""
    paths = [source.path for source in running.runtime.config_sources if source.schema in (USER, "file")]
    return [path for path in dict.fromkeys(paths) if Path(path) != CONF and os.path.isdir(path)]


def keys(config: Any, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from keys(value, f"{prefix}{key}.")


@contextlib.contextmanager
def _explained(compose: Composer, overrides: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        raise Unknown(group or "config", option, error.options or ()) from None
    except RecursionError:
        raise SettingError(
            "a config file includes itself; one that builds on dopatorch's needs another name"
        ) from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if missing := re.match(r"Could not override '([\w.]+)'\.\s+To append", str(error)):
            choices = [each.split(",")[0] for each in overrides if (CONF / each.partition("=")[0]).is_dir()]
            if missing[1] not in (each.partition("=")[0] for each in choices):
                valid = [*keys(OmegaConf.to_container(compose(choices))), "experiment"]
                raise Unknown(
                    "setting", missing[1], (x for x in valid if not x.startswith("hydra"))
                ) from None
        override = getattr(error, "override", None)
        first_line = str(error).strip().split("\nSee https")[0]
        raise SettingError(f"cannot read '{override}': {first_line}" if override else first_line) from None


def _is_override(argument: str) -> bool:
    return argument.startswith("~") or ("=" in argument and not argument.startswith("-"))


def parse(arguments: list[str]) -> argparse.Namespace:
    """The flags that dopatorch itself heeds, and the overrides."""
    parser = argparse.ArgumentParser(add_help=False)
    for names in VALUE_FLAGS:
        parser.add_argument(*names)
    parser.add_argument("--multirun", "-m", action="store_true")
    flags, rest = parser.parse_known_args(arguments)
    flags.overrides = [quoted(each) for each in rest if _is_override(each)]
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


def launch(task: Callable[[DictConfig], Any], name: str, arguments: list[str]) -> None:
    """Run `task` on the config `name`, once or as a multirun."""
    flags = parse(arguments)
    name = flags.config_name or name
    shown = [f"--{flag}={value}" for flag in ("cfg", "package") if (value := getattr(flags, flag))]
    mode = ["--multirun"] if flags.multirun else []
    arguments = [*flags.overrides, *flags.others, *shown, *mode]  # Hydra wants no flag between overrides
    users_first = functools.partial(search_path, directories=flags.directories)
    with (
        _explained(composer(name, flags.directories), flags.overrides),
        mock.patch("hydra._internal.utils.create_config_search_path", users_first),
        mock.patch.object(sys, "argv", ["dopatorch", *arguments]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),  # so that errors reach us
        mock.patch.object(argparse.ArgumentParser, "_check_help", create=True),  # Hydra 1.3 on Python 3.14
    ):
        hydra.main(str(CONF), name, "1.3")(lambda config: _reporting(task, config))()
