"""Builds the objects that a blueprint names."""

import contextlib
import dataclasses
import functools
import importlib
import inspect
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import nn

from dopatorch.agents import Agent
from dopatorch.core import Part
from dopatorch.core.generators import Generators
from dopatorch.envs import Env
from dopatorch.errors import SettingError, Unavailable, Unknown, within
from dopatorch.experiments.blueprint import Blueprint
from dopatorch.experiments.sources import observer
from dopatorch.nn.modules import required_arguments
from dopatorch.training.grid import Point
from dopatorch.training.migration import FIRST_RELEASE, upgraded_part
from dopatorch.training.recipe import GridRecipe, recipe
from dopatorch.training.run import Run

VALUES: dict[str, Callable[[Any], Any]] = {
    "_tuple_": tuple,
    "_set_": set,
    "_dict_": dict,
    "_path_": Path,
    "_array_": lambda content: np.load(io.BytesIO(content)),
    "_tensor_": torch.from_numpy,
}
"""How a config holds those of Python's values that YAML lacks."""


def locate(name: str, trusted: bool = True) -> Any:
    """The object with this dotted name. A stored run may name the user's own code only if it is trusted."""
    module, _, attribute = str(name).rpartition(".")
    if str(name).startswith("<") or (module == "__main__" and not hasattr(sys.modules[module], attribute)):
        raise Unavailable(
            f"this run was made with {str(name).strip('<>')}, which cannot be imported here "
            "(define your classes and functions at the top of a module of their own)"
        )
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
    The other keys in underscores stand for values of a run that was saved from Python.
    """
    if isinstance(config, list):
        return [instantiate(each, trusted) for each in config]
    if not isinstance(config, dict):
        return config
    settings = {}
    for key, value in config.items():
        with within(key):
            settings[key] = instantiate(value, trusted)
    if "_object_" in settings:
        return _object(settings["_object_"], settings.get("_fields_"), trusted)
    if kinds := VALUES.keys() & settings.keys():
        kind = kinds.pop()
        return VALUES[kind](settings[kind])
    if "_target_" not in settings:
        return settings
    target = locate(name := settings.pop("_target_"), trusted)
    if not (inspect.isclass(target) and issubclass(target, nn.Module)):
        raise SettingError(f"_target_={name} is not a torch module")
    arguments = settings.pop("_args_", ())
    settings.pop(FIRST_RELEASE, None)
    training = settings.pop("_training_", True)
    if not trusted and hasattr(target, "imports") and (code := target.imports(*arguments, **settings)):
        raise SettingError(f"this run names {code}, which holds code; add trust=true to import it")
    if issubclass(target, Part):  # a part checks its own settings
        return target(*arguments, **settings)
    if (state := settings.pop("_state_", None)) is not None:  # a finished module, as Python gave it
        with torch.random.fork_rng(devices=[]):
            module = target(*arguments, **settings)
        module.load_state_dict(state, strict=False)
        return module if training else module.eval()
    try:
        inspect.signature(target.__init__).bind_partial(None, *arguments, **settings)
    except TypeError as error:
        raise SettingError(f"{name}: {error}") from None
    plain = _plain(functools.partial(target, *arguments, **settings), config, trusted)
    if FIRST_RELEASE in config:
        plain.first_release = True
    return plain


def is_record(kind: type) -> bool:
    """Whether a class only holds fields: a dataclass, a named tuple or a pydantic model."""
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_asdict") or issubclass(kind, BaseModel)


def _object(name: str, fields: dict[str, Any] | None, trusted: bool) -> Any:
    """A record with these fields, or without any, the class or function itself, for a part to call."""
    found = locate(name, trusted)
    harmless = inspect.isclass(found) and (
        issubclass(found, nn.Module) if fields is None else is_record(found)
    )
    if not trusted and not harmless:
        raise SettingError(f"this run names {name}, which is code; add trust=true to run it")
    return found if fields is None else found(**fields)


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
        # What is drawn here is drawn once for all, and so is no reason to make the learners one by one.
        generators = Generators(int(blueprint.settings.get("seed", 0)))
        built = {}
        for name, kind in (("agent", Agent), ("env", Env)):
            config = upgraded_part(getattr(blueprint.variants[number], name), blueprint.release)
            with within(name), generators.in_use():
                built[name] = instantiate(config, trusted)
            if not isinstance(built[name], kind):
                raise SettingError(f"{name}._target_ must be a dopatorch {kind.__name__}")
        return recipe(built["agent"], built["env"], blueprint.settings["max_steps"], fresh=True)

    def split(point: Point) -> tuple[int, Point]:
        """The number of a point's variant, and the values that the variant leaves open."""
        number = blueprint.variant_at(point)
        return number, {key: x for key, x in point.items() if key not in blueprint.variants[number].when}

    def build(point: Point) -> Any:
        number, rest = split(point)
        with at_origin(blueprint, trusted):
            return variant_recipe(number)(rest)

    def keys_at(point: Point) -> set[str]:
        number, rest = split(point)
        with at_origin(blueprint, trusted):
            return {*variant_recipe(number).keys_at(rest), *blueprint.variants[number].when}

    with at_origin(blueprint, trusted):
        grid = instantiate(blueprint.settings["grid"], trusted)
    return Run.checked(GridRecipe(build, keys_at), **blueprint.settings | {"grid": grid})
