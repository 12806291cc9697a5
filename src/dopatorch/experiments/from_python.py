"""The config of parts that were made in Python: the reverse of `instantiate`."""

import dataclasses
import inspect
import io
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from dopatorch.agents import Agent
from dopatorch.core import Part
from dopatorch.core.description import whole_description
from dopatorch.core.origin import module_of
from dopatorch.envs import Env
from dopatorch.experiments.assemble import instantiate, is_record
from dopatorch.experiments.blueprint import Blueprint, Variant
from dopatorch.nn import Network
from dopatorch.studies.trials import has_trials
from dopatorch.training.grid import axes
from dopatorch.training.results import Results

PLAIN = (type(None), bool, int, float, str)
FOR_ANY_TASK: dict[str, Any] = {
    "measures": ["basic.performance"],
    "figures": ["curves.learning", "finite.beside_optimal", "navigation.paths", "navigation.values"],
    "objective": {"measure": "final_return"},
}
FOR_CONDITIONING: dict[str, Any] = {
    "measures": ["conditioning.expectation"],
    "figures": ["conditioning.probes", "conditioning.courses", "dopamine.over_trials"],
    "objective": {"measure": "prediction", "ranked": False},
}


def blueprint_of(agent: Agent, env: Env, results: Results, origin: str) -> Blueprint:
    """The blueprint of a call of `train` made in `origin`, with measures and figures that suit its task."""
    settings = vars(results.settings) | {"grid": axes(results.settings.grid)}
    settings["record"] = vars(results.settings.record)
    settings["evaluation"] = vars(results.settings.evaluation)
    settings["episodes"] = None if results.settings.total_steps else results.run.planned
    choices = {"agent": type(agent).__name__, "env": type(env).__name__}
    return Blueprint(
        experiment=type(env).__name__,
        description="Trained from Python.",
        settings=config_of(_as_lists(settings)),
        variants=[Variant({}, choices, config_of(agent), config_of(env))],
        origin=origin,
        **FOR_CONDITIONING if has_trials(results) else FOR_ANY_TASK,
    )


def _as_lists(setting: Any) -> Any:
    """A grid's values and a record's numbers may come as any sequence. The values themselves stay."""
    if isinstance(setting, Mapping):
        return {key: _as_lists(value) for key, value in setting.items()}
    if hasattr(setting, "tolist"):
        return setting.tolist()
    return list(setting) if isinstance(setting, tuple | range) else setting


def config_of(value: Any) -> Any:
    """Plain data from which `instantiate` makes the value again, or says that it cannot."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in PLAIN:
        return value
    if isinstance(value, os.PathLike):
        return {"_path_": os.fspath(value)}
    if type(value) is list:
        return [config_of(each) for each in value]
    if type(value) in (tuple, set):
        return {f"_{type(value).__name__}_": config_of(list(value))}
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: config_of(each) for key, each in value.items()}
    if type(value) is dict:
        return {"_dict_": [config_of(list(item)) for item in value.items()]}
    if isinstance(value, torch.Tensor):
        return {"_tensor_": config_of(value.numpy(force=True))}
    if isinstance(value, np.ndarray) and value.dtype != object:
        np.save(file := io.BytesIO(), value)
        return {"_array_": file.getvalue()}
    if isinstance(value, Part) and _ties_modules(value):
        return {"_object_": "<modules that share a layer>"}
    if isinstance(value, Part):
        return {"_target_": _name(type(value)), **config_of(value.settings)}
    if isinstance(value, nn.Module) and (config := _module_config(value)):
        return config
    if is_record(type(value)):
        return {"_object_": _name(type(value)), "_fields_": config_of(_fields(value))}
    return {"_object_": _name(value)}


def _ties_modules(part: Part) -> bool:
    """Whether two of its networks were given the same parameter, which a config would hold twice."""
    given = [x.source[0] for x in part.modules() if isinstance(x, Network)]
    parameters = [x for module in given if isinstance(module, nn.Module) for x in module.parameters()]
    return len({*parameters}) < len(parameters)


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, tuple):
        return record._asdict()  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.init}
    return {name: value for name, value in record if name in record.model_fields_set}


def _name(thing: Any) -> str:
    """The shortest import path of a class or a function. What has none gets a description in <>."""
    name = getattr(thing, "__qualname__", None)
    if name is None:
        return f"<an instance of {type(thing).__name__}>"
    steps = module_of(thing).split(".")
    for end in range(1, len(steps) + 1):
        module = ".".join(steps[:end])
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is thing:
            return f"{module}.{name}"
    return f"<{name.replace('<lambda>', 'a lambda').rpartition('.')[2]}>"


def _module_config(module: nn.Module) -> dict[str, Any] | None:
    """For a plain module that keeps its arguments as attributes. None unless that gives the same module."""
    config: dict[str, Any] = {"_target_": _name(type(module)), "_state_": {}}
    try:
        if type(module) is nn.Sequential:
            config["_args_"] = config_of(list(module))
        else:
            config["_state_"] = config_of(dict(module.state_dict()))
        for name in sorted(inspect.signature(type(module)).parameters.keys() & dir(module)):
            value = getattr(module, name)
            is_switch = name == "bias" and not isinstance(value, bool)  # a layer keeps the bias itself
            config[name] = value is not None if is_switch else config_of(value)
        config["_training_"] = module.training
        again = instantiate(config)
    except Exception:  # the arguments were a guess
        return None
    return config if _likeness(again) == _likeness(module) else None


def _likeness(module: nn.Module) -> tuple[dict, dict]:
    learnt = {name: (x.requires_grad, bool(x._backward_hooks)) for name, x in module.named_parameters()}
    return whole_description(module), learnt
