"""Builds the Lightning callbacks and loggers that a blueprint names."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dopatorch.errors import SettingError, Unknown
from dopatorch.experiments.assemble import locate
from dopatorch.training.run import Run

if TYPE_CHECKING:
    from dopatorch.training.watchers import Watchers

EARLY_STOPPING = "lightning.pytorch.callbacks.EarlyStopping"
CSV_LOGGER = "lightning.pytorch.loggers.CSVLogger"


def _is_harmless(target: str, options: dict[str, Any], directory: Path) -> bool:
    """Whether a stored run may name this without being trusted. A logger must stay within the run."""
    if target == CSV_LOGGER:
        folder = Path(*(str(options.get(key) or "") for key in ("save_dir", "name", "version")))
        return folder.resolve().is_relative_to(directory.resolve())
    return target == EARLY_STOPPING


def _built(key: str, config: Any, directory: Path, trusted: bool) -> Any:
    if not isinstance(config, dict) or "_target_" not in config:
        raise SettingError(f"{key} must be a mapping with a _target_, as in conf/{key.partition('.')[0]}/")
    options = dict(config)
    name = options.pop("_target_")
    if "save_dir" in options:
        options["save_dir"] = str(directory / Path(str(options["save_dir"])).expanduser())
    target = locate(name, trusted or _is_harmless(name, options, directory))
    if not trusted and name not in (EARLY_STOPPING, CSV_LOGGER):
        raise SettingError(f"this run names {name} in {key}; add trust=true to use it")
    parameters = inspect.signature(target).parameters
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    if not takes_any and (unknown := options.keys() - parameters.keys()):
        raise Unknown("setting", f"{key}.{min(unknown)}", (f"{key}.{each}" for each in parameters))
    try:
        return target(**options)
    except Exception as error:  # Lightning has its own classes for a bad value
        raise SettingError(f"{key}: {error}") from None


def watchers_of(run: Run, directory: Path, trusted: bool = True) -> "Watchers | None":
    """Those of the run's settings, or None if it has none. A `save_dir` counts from `directory`."""
    built = {}
    for group in ("callbacks", "logger"):
        configs = (getattr(run.settings, group) or {}).items()
        built[group] = [
            _built(f"{group}.{name}", x, directory, trusted) for name, x in configs if x is not None
        ]
    if not any(built.values()):
        return None
    from dopatorch.training.watchers import Watchers  # Lightning is slow to import

    return Watchers(run, **built)
