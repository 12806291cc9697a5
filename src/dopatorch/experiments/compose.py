"""Composes configs as Hydra does, with errors that name the key and the nearest valid one."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from dopatorch.errors import SettingError, Unknown
from dopatorch.experiments import CONF
from dopatorch.experiments.config_files import USER, search_path
from dopatorch.experiments.defaults import TARGET
from dopatorch.experiments.loader import Loader, parsed
from dopatorch.experiments.paths import quoted
from dopatorch.training.grid import lies_in

Composer = Callable[[Sequence[str]], DictConfig]
_LOADERS: ContextVar[dict[tuple[str, ...], Loader]] = ContextVar("loaders")


@contextlib.contextmanager
def composing_once() -> Iterator[None]:
    """Within the block, which is one command, the same directories have the same loader."""
    token = _LOADERS.set({})
    try:
        yield
    finally:
        _LOADERS.reset(token)


def loader_of(directories: Sequence[str]) -> Loader:
    """The loader of the user's config directories and dopatorch's."""
    return _LOADERS.get({}).setdefault(tuple(directories), Loader(search_path(directories)))


def composer(name: str, directories: Sequence[str] = ()) -> Composer:
    """Returns a function that composes the config `name` with some overrides, as the command does."""
    loader = loader_of(directories)

    def compose(overrides: Sequence[str]) -> DictConfig:
        with explained(compose, overrides):
            return loader.compose(name, prepared(overrides))

    return compose


def prepared(overrides: Sequence[str]) -> list[str]:
    """The overrides with paths quoted, and with `++` before the settings of a class that they name."""
    named = tuple(key.removesuffix(TARGET) for key in map(key_of, overrides) if key.endswith(f".{TARGET}"))
    forced = [f"++{x.lstrip('+')}" if x.lstrip("+").startswith(named) else x for x in overrides]
    return [quoted(each) for each in forced]


def as_typed(overrides: Any) -> list[str]:
    """A list of overrides from Hydra's config, with each `${…}` left as it is."""
    return OmegaConf.to_container(overrides, resolve=False)  # type: ignore[return-value]


def key_of(override: str) -> str:
    """The key of an override, without its `+` or `~`."""
    return override.partition("=")[0].lstrip("+~").strip()


def addable(overrides: Sequence[str], *nodes: str) -> list[str]:
    """The overrides with `++` before each key within these nodes, which may then be new or not."""
    return [re.sub(rf"^\+?(?=({'|'.join(nodes)})\.)", "++", each) for each in overrides]


def sets_any(overrides: Sequence[str], *keys: str) -> bool:
    """Whether an override is of one of these keys, or of something within one."""
    return any(lies_in(key_of(each), key) for each in overrides for key in keys)


def swept_keys(overrides: Sequence[str]) -> list[str]:
    """The keys to which these overrides give several values, or a range."""
    return [key_of(each) for each in overrides if parsed(each).is_sweep_override()]


def running_composer(running: Any) -> Composer:
    """Returns the `composer` of the job whose `HydraConfig` is given."""
    return composer(running.job.config_name, own_directories(running))


def own_directories(running: Any) -> list[str]:
    """The directories besides dopatorch's in which a job looks for config files."""
    paths = [source.path for source in running.runtime.config_sources if source.schema in (USER, "file")]
    return [path for path in dict.fromkeys(paths) if Path(path) != CONF and os.path.isdir(path)]


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    """Yields the dotted key of everything in a nested mapping."""
    for key, value in config.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


@contextlib.contextmanager
def explained(compose: Composer, overrides: Sequence[str]) -> Iterator[None]:
    """Turns Hydra's errors about these overrides into a `SettingError`."""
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
        missing = re.match(r"Could not override '([\w.]+)'\.\s+To append", str(error))
        choices = [each.split(",")[0] for each in overrides if (CONF / each.partition("=")[0]).is_dir()]
        if missing and missing[1] not in map(key_of, choices):
            config = OmegaConf.to_container(compose(choices))
            valid = [key for key in _keys(config) if not key.startswith("hydra")]
            raise Unknown("setting", missing[1], [*valid, "experiment"]) from None
        override = getattr(error, "override", None)
        first_line = str(error).strip().split("\nSee https")[0]
        raise SettingError(f"cannot read '{override}': {first_line}" if override else first_line) from None
