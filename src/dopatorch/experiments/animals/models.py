"""The models that a fit is asked for, from their names or configs, and side by side in its results."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import yaml

from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.checks import validate
from dopatorch.errors import BadValue, SettingError, Unknown, within
from dopatorch.experiments import CONF
from dopatorch.experiments.assemble import instantiate
from dopatorch.experiments.from_python import config_of

Models = str | Model | Sequence[str | Model] | Mapping[str, Mapping[str, Any]]
"""A shipped model's name, a `Model`, several of these, or the contents of a file in `conf/model/`."""


@dataclasses.dataclass(frozen=True)
class _ModelConfig:
    agent: Any
    parameters: dict[str, dict[str, Any]]


def _by_name(given: Models, folder: str) -> dict[str, Any]:
    """Each `Model`, or the config that describes it."""
    if isinstance(given, Mapping):
        return dict(given)
    shipped = {path.stem: path for path in CONF.glob(f"{folder}/*.yaml")}
    found: dict[str, Any] = {}
    for each in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(each, str | Model):
            raise BadValue(
                "model", f" takes names and Model(name, agent, parameters), not {type(each).__name__}"
            )
        if isinstance(each, str) and each not in shipped:
            raise Unknown("model", each, shipped)
        name = each if isinstance(each, str) else each.name
        if name in found:
            raise BadValue("model", f" has two called {name}; give each a name of its own")
        found |= yaml.safe_load(shipped[each].read_bytes()) if isinstance(each, str) else {name: each}
    return found


def models(
    given: Models, bounds: Mapping[str, Any], priors: Mapping[str, Any], folder: str = "model"
) -> list[Model]:
    """The models, with `bounds` and `priors` in place of their own. Shipped ones are in conf/`folder`."""
    built = [
        _model(name, each, {"bounds": bounds, "prior": priors})
        for name, each in _by_name(given, folder).items()
    ]
    if not built:
        raise SettingError("name a model, as in model=q_learning")
    names = {name for model in built for name in model.parameters}
    if unknown := (bounds.keys() | priors.keys()) - names:
        raise Unknown("parameter", min(unknown), names)
    if fixed := priors.keys() - {name for model in built for name in model.free}:
        raise BadValue(f"priors.{min(fixed)}", " has no effect, as equal bounds fix that parameter")
    return built


def _model(name: str, given: Model | Mapping[str, Any], changes: Mapping[str, Mapping[str, Any]]) -> Model:
    if not re.fullmatch(r"[\w-]+", name):
        raise SettingError(f"the name of a model may hold only letters, digits, _ and -, unlike {name!r}")
    with within(f"model.{name}"):
        if isinstance(given, Model):
            given = {
                "agent": given.agent,
                "parameters": {key: vars(x) for key, x in given.parameters.items()},
            }
        config = validate(_ModelConfig, **given)
        parameters = {}
        for key, own in config["parameters"].items():
            changed = {field: values[key] for field, values in changes.items() if key in values}
            with within(f"parameters.{key}"):
                parameters[key] = Parameter(**validate(Parameter, **own | changed))
        with within("agent"):
            agent = instantiate(config["agent"])
        return Model(name, agent, parameters)


def configs_of(chosen: Sequence[Model]) -> dict[str, Any]:
    """The models as a file in `conf/model/` would give them."""
    return {each.name: {"agent": config_of(each.agent), "parameters": each.parameters} for each in chosen}


def estimates_table(chosen: Sequence[Model], tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The models' tables one below the other, with all their parameters before the other columns."""
    table = pd.concat(tables, ignore_index=True)
    parameters = [name for each in chosen for name in each.parameters]
    return table[list(dict.fromkeys(["subject", "model", *parameters, *table]))]
