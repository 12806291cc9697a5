"""Builds the objects that a blueprint names."""

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from torch import nn

from dopatorch.agents import Agent
from dopatorch.core import Part
from dopatorch.envs import Env
from dopatorch.errors import SettingError, Unknown, within
from dopatorch.experiments.blueprint import Blueprint
from dopatorch.experiments.sources import observer
from dopatorch.nn.network import required_arguments
from dopatorch.training.grid import Point
from dopatorch.training.recipe import recipe
from dopatorch.training.run import Run


def locate(name: str, trusted: bool = True) -> Any:
    """The object with this dotted name. A stored run may name the user's own code only if it is trusted."""
    module, _, attribute = str(name).rpartition(".")
    if not trusted and not f"{module}.".startswith(("dopatorch.", "torch.nn.")):
        raise SettingError(
            f"this run names {name}, which is not part of dopatorch; add trust=true to import it"
        )
    observer.watch(module)
    try:
        namespace = importlib.import_module(module)
    except (ImportError, ValueError) as error:
        raise SettingError(f"cannot import {name}: {error}") from None
    if not hasattr(namespace, attribute):
        raise Unknown(f"name in {module}", attribute, [each for each in dir(namespace) if each[0] != "_"])
    return getattr(namespace, attribute)


def instantiate(config: Any, trusted: bool = True) -> Any:
    """Each mapping with a `_target_` becomes that torch module. `_args_` are its positional arguments.

    A class whose settings can name code says which, by a static method `imports` that takes them.
    """
    if isinstance(config, list):
        return [instantiate(each, trusted) for each in config]
    if not isinstance(config, dict):
        return config
    settings = {}
    for key, value in config.items():
        with within(key):
            settings[key] = instantiate(value, trusted)
    if "_target_" not in settings:
        return settings
    target = locate(name := settings.pop("_target_"), trusted)
    if not (inspect.isclass(target) and issubclass(target, nn.Module)):
        raise SettingError(f"_target_={name} is not a torch module")
    arguments = settings.pop("_args_", ())
    if not trusted and hasattr(target, "imports") and (code := target.imports(*arguments, **settings)):
        raise SettingError(f"this run names {code}, which holds code; add trust=true to import it")
    if issubclass(target, Part):  # a part checks its own settings
        return target(*arguments, **settings)
    try:
        inspect.signature(target.__init__).bind_partial(None, *arguments, **settings)
    except TypeError as error:
        raise SettingError(f"{name}: {error}") from None
    return _plain(functools.partial(target, *arguments, **settings), config, trusted)


def _plain(construct: functools.partial, config: dict[str, Any], trusted: bool) -> Any:
    """A module that a `Network` can make again for each learner, or its maker if it waits for its sizes."""
    if not required_arguments(construct):
        module = construct()
        module.made_by = functools.partial(instantiate, config, trusted)
        return module

    def make(**sizes: int) -> nn.Module:
        return instantiate(config | sizes, trusted)

    return functools.update_wrapper(make, construct)


@contextlib.contextmanager
def at_origin(blueprint: Blueprint, trusted: bool) -> Iterator[None]:
    """The user's files and modules are found from where the run was started, if that is still there."""
    origin = str(blueprint.home())
    if trusted and origin not in sys.path:
        sys.path.append(origin)
    with contextlib.chdir(origin):
        yield


def assemble(blueprint: Blueprint, trusted: bool = True) -> Run:
    """A new run, checked and ready to start."""

    @functools.cache
    def variant_recipe(number: int) -> Any:
        built = {}
        for name, kind in (("agent", Agent), ("env", Env)):
            with within(name):
                built[name] = instantiate(getattr(blueprint.variants[number], name), trusted)
            if not isinstance(built[name], kind):
                raise SettingError(f"{name}._target_ must be a dopatorch {kind.__name__}")
        return recipe(built["agent"], built["env"], blueprint.settings["max_steps"])

    def build(point: Point) -> Any:
        number, when = next(
            (k, v.when) for k, v in enumerate(blueprint.variants) if v.when.items() <= point.items()
        )
        with at_origin(blueprint, trusted):
            return variant_recipe(number)({key: value for key, value in point.items() if key not in when})

    return Run.checked(build, **blueprint.settings)
