"""Reads defaults from constructors, so that no config file need repeat them."""

import dataclasses
import functools
import inspect
import pkgutil
from typing import Any, get_args

from omegaconf import MISSING
from pydantic import BaseModel

from dopatorch.experiments import CONF

TARGET = "_target_"
DEFAULTS = "_defaults_"
"""The key under which a config names a class that only lends it defaults, and is not built."""


def _is_ours(target: Any) -> bool:
    """Whether a dotted name lies in dopatorch."""
    return str(target).startswith("dopatorch.")


def completed(config: Any, required: bool = False) -> Any:
    """A copy of plain data, in which each mapping that names one of our classes has all of its settings.

    Args:
        config: what it holds stays as it is.
        required: whether a setting that has no default is added too, as Hydra's `???`.
    """
    if not isinstance(config, dict):
        return config
    own = {key: completed(value, required) for key, value in config.items()}
    if not _is_ours(own.get(TARGET)) or "_args_" in own:
        return own
    defaults = {name: x for name, x in defaults_of(own[TARGET]).items() if required or x != MISSING}
    return _over({TARGET: own[TARGET]} | defaults, own)


def with_lent_defaults(config: Any) -> dict[str, Any]:
    """A config with the defaults of the class that it names under `_defaults_`, and without that key."""
    own = {key: value for key, value in config.items() if key != DEFAULTS}
    return _over(defaults_of(config[DEFAULTS]), own)


def _over(default: Any, given: Any) -> Any:
    """`given`, with what it leaves out taken from `default`, unless it names a class of its own."""
    if not (isinstance(default, dict) and isinstance(given, dict)):
        return given
    merged = dict(default)
    for key, value in given.items():
        names_class = isinstance(value, dict) and TARGET in value
        merged[key] = value if names_class else _over(default.get(key), value)
    return merged


def defaults_of(target: str) -> dict[str, Any]:
    """The settings of the class with this dotted name, as plain data. A default part is a config too.

    Those that are chosen from a config group, such as `policy`, are left out.
    """
    return {name: _plain(value) for name, value in _default_objects(target).items()}


@functools.cache
def _default_objects(target: str) -> dict[str, Any]:
    try:
        owner: Any = pkgutil.resolve_name(target)
    except (ModuleNotFoundError, AttributeError, ValueError):  # building it will name the nearest class
        return {}
    parameters = inspect.signature(owner.__init__, eval_str=True).parameters.values()
    named = [x for x in parameters if x.name != "self" and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
    defaults = {each.name: MISSING if each.default is each.empty else each.default for each in named}
    if MISSING not in defaults.values():
        if dataclasses.is_dataclass(owner):
            defaults = vars(owner())  # type: ignore[operator]
        elif any(map(_takes_part, named)):
            made = owner().settings  # the constructor makes the parts whose default is None
            defaults = {name: made[name] if x is None else x for name, x in defaults.items()}
    return {name: value for name, value in defaults.items() if not (CONF / name).is_dir()}


def _takes_part(parameter: inspect.Parameter) -> bool:
    return any(hasattr(kind, "setting_names") for kind in get_args(parameter.annotation))


def _plain(value: Any) -> Any:
    """A default in the form that YAML would give it."""
    if hasattr(value, "setting_names"):
        target = _public_name(type(value))
        usual = defaults_of(target)
        changed = {name: x for name, x in _plain(value.settings).items() if x != usual.get(name)}
        return {TARGET: target} | usual | changed
    if dataclasses.is_dataclass(value):
        return _plain(vars(value))
    match value:
        case BaseModel():
            return value.model_dump(mode="json", exclude_defaults=True)
        case dict():
            return {key: _plain(each) for key, each in value.items()}
        case list() | tuple():
            return [_plain(each) for each in value]
        case float():
            return value + 0.0  # −0.0, which marks a schedule's default, becomes 0.0
    return value


def _public_name(kind: type) -> str:
    """`dopatorch.nn.Linear`, which a stored run can rely on, in place of the name of its file."""
    package = kind.__module__.rpartition(".")[0]
    exported = hasattr(pkgutil.resolve_name(package), kind.__name__)
    return f"{package if exported else kind.__module__}.{kind.__name__}"
