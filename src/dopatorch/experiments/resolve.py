"""From Hydra's overrides to a blueprint: tuned values, conditions and the grid, each in its place."""

import dataclasses
import functools
import itertools
import json
import logging
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dopatorch.errors import SettingError, Unknown
from dopatorch.experiments import GROUPS
from dopatorch.experiments.blueprint import Blueprint, Variant
from dopatorch.experiments.compose import Composer, key_of
from dopatorch.experiments.defaults import completed
from dopatorch.experiments.loader import parsed
from dopatorch.experiments.paths import quoted
from dopatorch.experiments.tuning import Tuning, leaves
from dopatorch.training.grid import RANGE_KEYS, axes, points, short_key
from dopatorch.training.settings import Settings

log = logging.getLogger(__name__)
SETTINGS = [each.name for each in dataclasses.fields(Settings)]
INNER = ("features", "policy")
"""The groups that an agent brings along."""
ANALYSIS = ("description", "measures", "figures", "objective")
TOP_LEVEL = (*SETTINGS, *GROUPS, *ANALYSIS, "conditions", "tuned", "resume", "trust")
REMOVABLE = ("grid", "conditions", "callbacks", "logger")
"""The keys for which `~key` means `key=null`."""


def _set_keys(overrides: Iterable[str]) -> set[str]:
    """The keys that overrides give values to. `a={b:1}` sets `a.b`."""
    given = set()
    for override in overrides:
        value = parsed(quoted(override)).value()
        key = key_of(override)
        given |= {k for k, x in leaves(value, key) if x != {}} if isinstance(value, dict) else {key}
    return given


class Request(Blueprint):
    """The blueprint of a command, which knows who chose what. Keys are in their short spelling."""

    typed: set[str]
    """The keys that the command line sets, as a value, in a grid or through `tuned`."""
    filed: set[str]
    """Those that the experiment tunes or varies."""


class TunedConfig(NamedTuple):
    """A whole config as plain data, with the experiment's tuned values in their places."""

    config: dict[str, Any]
    choices: dict[str, str]
    """The option chosen from each group."""
    sources: dict[str, str]
    """For each key that was tuned, the key under `tuned` that its value came from."""


def _plain(value: Any) -> Any:
    is_node = OmegaConf.is_config(value)
    return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_node else value


def tuned_config(compose: Composer, overrides: Sequence[str]) -> TunedConfig:
    """Returns the config of one job, before its conditions and its grid are applied."""
    config = compose(overrides)
    choices = {k: v for k, v in config.hydra.runtime.choices.items() if k in (*GROUPS, "experiment") and v}
    OmegaConf.set_struct(config, False)
    try:
        sources = Tuning(compose, config, _set_keys(overrides)).apply()
        plain: Any = {key: _plain(config[key]) for key in config if key != "hydra"}
    except OmegaConfBaseException as error:
        raise SettingError(str(error).splitlines()[0]) from None
    if unknown := plain.keys() - set(TOP_LEVEL):
        raise Unknown("setting", min(unknown), TOP_LEVEL)
    plain |= {key: None for key in REMOVABLE if key not in plain}
    plain |= {group: completed(plain[group]) for group in GROUPS if group in plain}
    return TunedConfig(plain, choices, sources)


def _grid(config: dict[str, Any], given: set[str]) -> dict[str, Any]:
    """The grid's axes, without those of the experiment that the command line gives one value."""
    if not isinstance(config["grid"], dict | None):
        raise SettingError("grid must map settings to lists of values, as in +grid.agent.alpha=[0.1,0.5]")
    grid = axes(config["grid"])
    for key in [key for key in grid if short_key(key) in given]:
        if given & {f"grid.{key}", *(f"grid.{key}.{each}" for each in RANGE_KEYS)}:
            raise SettingError(f"{short_key(key)} is given both as a value and as a grid")
        log.warning("%s is set on the command line, so the experiment's grid over it is dropped.", key)
        del grid[key]
    return grid


def _conditions(config: dict[str, Any], grid: dict[str, Any], given: set[str]) -> dict[str, list[str]]:
    """The overrides of each condition that is run. Takes the key `condition` out of the grid."""
    conditions = {str(name): overrides or [] for name, overrides in (config["conditions"] or {}).items()}
    if not all(isinstance(each, list) for each in conditions.values()):
        raise SettingError("each of conditions must be a list of overrides, such as [agent=sarsa]")
    chosen = [str(name) for name in grid.pop("condition", conditions)]
    if unknown := [name for name in chosen if name not in conditions]:
        raise Unknown("condition", unknown[0], conditions)
    conditions = {name: conditions[name] for name in chosen}
    varied = _set_keys(itertools.chain(*conditions.values()))
    if clash := sorted(varied & (given | set(map(short_key, grid)))):
        if varied - set(clash):
            raise SettingError(
                f"the experiment's conditions set {clash[0]}, among other things; "
                "to set it yourself, add conditions=null"
            )
        log.warning(
            "%s is set on the command line, so the experiment's conditions are dropped.", ", ".join(clash)
        )
        return {}
    return conditions


def _referred_to(
    compose: Composer, overrides: Sequence[str], conditions: dict[str, list[str]], grid: dict[str, Any]
) -> list[str]:
    """The grid keys that some `${…}` refers to. Each of their values must be composed by itself."""
    if not (dotted := [key for key in grid if "." in key]):
        return []
    whens = points({key: values for key, values in grid.items() if key in ("condition", *GROUPS)})
    text = ""
    for when in whens:
        fitting = _fitting(compose, overrides, conditions, when)
        config = compose([*_overrides_at(fitting, conditions), *overrides])
        text += str([config.get(key) for key in (*GROUPS, "tuned")])
    targets = re.findall(r"\$\{(?:[\w.]+:)?\s*\.*([\w.]+)", text)  # a relative one names only a key's end
    return [key for key in dotted if any(f".{target}." in f".{key}." for target in targets)]


def _remembering(compose: Composer) -> Composer:
    """Returns the composer with a cache, since each condition is needed twice."""
    cached = functools.lru_cache(compose)
    return lambda overrides: cached(tuple(overrides))


def _overrides_at(when: dict[str, Any], conditions: dict[str, list[str]]) -> list[str]:
    """The overrides that give these values of the grid, its condition's first."""
    values = [
        f"{key}={value}" if key in GROUPS else f"++{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in when.items()
        if key != "condition"
    ]
    return conditions.get(when.get("condition", ""), []) + values


def _distinct(whens: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    return {repr(each): each for each in whens}.values()


def _fitting(
    compose: Composer, overrides: Sequence[str], conditions: dict[str, list[str]], when: dict[str, Any]
) -> dict[str, Any]:
    """`when`, without the groups that its agent does not have, as a predictor has no policy."""
    agent = {key: value for key, value in when.items() if key in ("condition", "agent")}
    if not agent or not when.keys() & set(INNER):
        return when
    choices = compose([*_overrides_at(agent, conditions), *overrides]).hydra.runtime.choices
    return {key: value for key, value in when.items() if key in choices or key not in INNER}


def _variant(when: dict[str, Any], tuned: TunedConfig, base: dict[str, Any]) -> Variant:
    """The agent, with its features and policy, and the task. The run's settings must be those of `base`."""
    config = tuned.config
    if changed := [key for key in SETTINGS if config[key] != base[key]]:
        raise SettingError(f"a condition sets {changed[0]}, which must be the same throughout a run")
    inner = {group: config[group] for group in INNER if config.get(group)}
    if twice := [group for group in inner if config["agent"].get(group)]:
        raise SettingError(f"agent.{twice[0]} would be ignored; it is set as {twice[0]}.KEY=VALUE")
    choices = {group: tuned.choices[group] for group in GROUPS if group in tuned.choices}
    return Variant(when, choices, config["agent"] | inner, config["env"])


def resolve(compose: Composer, overrides: Sequence[str]) -> Request:
    """Returns the blueprint of a command. Each condition, and each option in the grid, is a variant."""
    overrides = [each for each in overrides if not key_of(each).startswith("hydra")]
    compose = _remembering(compose)
    base = tuned_config(compose, overrides)
    config = base.config
    if removed := [key for key in (*SETTINGS, *ANALYSIS, "agent", "env") if key not in config]:
        raise SettingError(f"{removed[0]} cannot be removed; give it a value")
    given = _set_keys(overrides)
    grid = _grid(config, given)
    conditions = _conditions(config, grid, given)
    if conditions:
        grid = {"condition": list(conditions)} | grid
    structural = ["condition", *GROUPS, *_referred_to(compose, overrides, conditions, grid)]
    whens = ({key: point[key] for key in point if key in structural} for point in points(grid))
    fitting = (_fitting(compose, overrides, conditions, x) for x in _distinct(whens))
    variants = []
    reached: dict[str, str] = {}  # for each key under `tuned`, the setting that it gave a value to
    for when in _distinct(fitting):
        extra = _overrides_at(when, conditions)
        tuned = tuned_config(compose, [*extra, *overrides]) if extra else base
        reached |= {source: key for key, source in tuned.sources.items() if key not in map(short_key, grid)}
        variants.append(_variant(when, tuned, config))
    request = Request(
        experiment=base.choices.get("experiment", "run"),
        settings={key: config[key] for key in SETTINGS} | {"grid": grid} | _length(config, given),
        variants=variants,
        overrides=overrides,
        origin=os.getcwd(),
        **{key: config[key] for key in ANALYSIS},
    )
    request.typed = {short_key(_meant(key, reached)) for key in given - _removed(overrides)}
    varied = _set_keys(itertools.chain(*conditions.values()))
    request.filed = {short_key(key) for key in (*reached.values(), *varied, *grid)}
    return request


def _length(config: dict[str, Any], given: set[str]) -> dict[str, None]:
    """`total_steps` displaces a file's `episodes`, and typed `episodes` displace a file's `total_steps`."""
    if config["total_steps"] is None or config["episodes"] is None or {"episodes", "total_steps"} <= given:
        return {}
    return {"total_steps": None} if "episodes" in given else {"episodes": None}


def _removed(overrides: Iterable[str]) -> set[str]:
    """The keys that overrides take away, by `~` or with null."""
    return {key_of(each) for each in overrides if each.startswith("~") or each.endswith("=null")}


def _meant(key: str, reached: dict[str, str]) -> str:
    """The setting that a key of the command line stands for."""
    if not key.startswith("tuned."):
        return key.removeprefix("grid.")
    if key not in reached:
        raise SettingError(
            f"{key} would have no effect: it needs a run that uses that option, "
            "and sets that value in no other way"
        )
    return reached[key]
