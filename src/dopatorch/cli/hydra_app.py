"""Runs a function as a Hydra application, with errors that name the key and the nearest valid one."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import hydra
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from dopatorch.cli import CONF
from dopatorch.cli.main import complain
from dopatorch.errors import SettingError, Unknown

Composer = Callable[[Sequence[str]], DictConfig]


def composer(name: str, directories: Sequence[str] = ()) -> Composer:
    """Composes the config `name` with some overrides, as Hydra does for the command line."""
    path = create_config_search_path(str(CONF))
    for directory in directories:
        path.prepend("user", directory, SearchPathQuery(provider="schema"))

    def compose(overrides: Sequence[str]) -> DictConfig:
        with _explained(compose, overrides):
            return ConfigLoaderImpl(path).load_configuration(name, list(overrides), RunMode.RUN)

    return compose


def running_composer(running: Any) -> Composer:
    """The same for the job whose `HydraConfig` is given."""
    sources = running.runtime.config_sources
    return composer(running.job.config_name, [each.path for each in sources if each.schema == "file"])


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


def parse(arguments: list[str]) -> argparse.Namespace:
    """The flags that dopatorch itself heeds, and the overrides."""
    parser = argparse.ArgumentParser(add_help=False)
    for names in (("--config-dir", "-cd"), ("--config-name", "-cn"), ("--cfg", "-c"), ("--package", "-p")):
        parser.add_argument(*names)
    parser.add_argument("--multirun", "-m", action="store_true")
    flags, rest = parser.parse_known_args(arguments)
    flags.overrides = [each for each in rest if not each.startswith("-")]
    flags.directories = [os.path.abspath(flags.config_dir)] if flags.config_dir else []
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


def _quoted(argument: str) -> str:
    """The name of a data file may hold any character."""
    key, _, value = argument.partition("=")
    return "data='" + value.replace("'", r"\'") + "'" if key == "data" and os.path.exists(value) else argument


def launch(task: Callable[[DictConfig], Any], name: str, arguments: list[str]) -> None:
    # Hydra wants the overrides side by side, with no flag between them.
    arguments = sorted(
        map(_quoted, arguments), key=lambda each: each[:1] == "-" or not re.search("=|^~", each)
    )
    flags = parse(arguments)
    with (
        _explained(composer(flags.config_name or name, flags.directories), flags.overrides),
        mock.patch.object(sys, "argv", ["dopatorch", *arguments]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),  # so that errors reach us
        mock.patch.object(argparse.ArgumentParser, "_check_help", create=True),  # Hydra 1.3 on Python 3.14
    ):
        hydra.main(str(CONF), name, "1.3")(lambda config: _reporting(task, config))()
