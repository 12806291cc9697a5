"""The settings in which the agents and tasks of a comparison differ, beyond what their names say."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from dopatorch.errors import SettingError
from dopatorch.experiments.assemble import locate
from dopatorch.experiments.blueprint import Blueprint, Variant
from dopatorch.training.grid import point_label

MOST_LINES = 24
LONGEST = 60  # characters of a value, such as a map


def _defaults(target: str) -> dict[str, Any]:
    """Those of a class's settings that have a value. A user's class is not imported for this."""
    with contextlib.suppress(SettingError):
        parameters = inspect.signature(locate(target, trusted=False).__init__).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}
    return {}


def _leaves(config: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Every setting by its dotted name. A part's own entry is the name of its class."""
    if not isinstance(config, dict):
        yield key, list(config) if isinstance(config, tuple) else config
        return
    if target := config.get("_target_"):
        yield key, target.rpartition(".")[2]
        config = _defaults(target) | config
    for name, value in config.items():
        if name != "_target_":
            yield from _leaves(value, f"{key}.{name}")


def _settings(variant: Variant) -> dict[str, Any]:
    """By the names that the command line uses."""
    settings = {}
    for key, value in (*_leaves(variant.agent, "agent"), *_leaves(variant.env, "env")):
        own_group = f"{key}.".startswith(("agent.features.", "agent.policy."))
        settings[key.removeprefix("agent.") if own_group else key] = value
    return settings


def _text(value: Any) -> str:
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    if isinstance(value, bool | None):
        return text.lower()
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"


def _differs(key: str, settings: list[dict[str, Any]]) -> bool:
    """Among those that have the part to which the key belongs."""
    part = key.rpartition(".")[0]
    owners = [each for each in settings if part in each] or settings
    first, *others = (each.get(key) for each in owners)
    return any(value != first for value in others)


def differences(compared: Sequence[tuple[dict[str, Any], Blueprint]]) -> list[str]:
    """Lines that give each agent's own settings, or none if the names of the settings tell all.

    Each blueprint comes with the values that name its job.
    """
    names = []
    settings = []
    named = set()
    for job, blueprint in compared:
        named |= {*job, *blueprint.settings["grid"]}
        for variant in blueprint.variants:
            names.append(job | variant.when)
            settings.append(_settings(variant))
    keys = dict.fromkeys(key for each in settings for key in each if key not in named)
    differing = [key for key in keys if _differs(key, settings)]
    if not differing:
        return []
    shared_names: dict[str, dict[str, Any]] = {}  # for each line, what all who share it are called
    for name, own in zip(names, settings):
        line = ", ".join(f"{key}={_text(own[key])}" for key in differing if key in own)
        before = shared_names.get(line, name)
        shared_names[line] = {key: value for key, value in before.items() if name.get(key) == value}
    lines = [f"{point_label(name) or 'others'}: {line or 'none'}" for line, name in shared_names.items()]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"and {len(lines) - MOST_LINES:,} more, which config.yaml gives"]
    return ["The settings that differ:", *(f"  {line}" for line in lines)]
