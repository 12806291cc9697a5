"""Reads what release 0.1.0 stored, in format version 1, as if today's release had stored it."""

import re
from collections.abc import Container
from typing import Any

from torch import Tensor

from dopatorch.training.formats import FORMAT_VERSION

RENAMED = [
    (r"learnt_value\.trace\.past", "critic_trace"),
    (r"learnt_(actor|w)\.trace\.past", "actor_trace"),
    (r"(learnt\.|learnt_value\.)?trace\.past", "trace"),
    (r"learnt_value\.optimiser(\.inner)?\.counts", "visits.counts"),
    (r"learnt_twin\.optimiser(\.inner)?\.counts", "twin_visits.counts"),
    (r"optimiser", "adam"),
    (r"visit_power", "visits.power"),
    (r"decay", "decay.factor"),
    (r"next_action", "planned"),
    (r"mu", "neuron.mu"),
    (r"alpha_v", "alpha"),
    (r"alpha_theta", "beta"),
]
"""A piece of a tensor's name today, and what it may have been called."""

ADDED = (
    r".*\.(schedule\.(end|episodes|left)|trace\.outgrown|laser\.cued|step_weight\.discounted"
    r"|neuron\.(response|sharing))"
)
"""Tensors that an agent may not have had. They follow from its settings."""


FIRST_RELEASE = "_first_release_"
"""Marks a class in a config that may be a plain module, so that its network goes on as it ran then."""


def _marked(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    if not str(config.get("_target_", "dopatorch.")).startswith("dopatorch."):
        config = config | {FIRST_RELEASE: True}
    return {key: _marked(value) for key, value in config.items()}


def upgraded_config(content: dict[str, Any]) -> dict[str, Any]:
    """Returns the content of a config.yaml in today's format. Its classes and settings all still exist."""
    return {"release": None} | content | {"format_version": FORMAT_VERSION}


def upgraded_part(config: dict[str, Any], release: str | None) -> dict[str, Any]:
    """Returns an agent's or a task's config, with what its release took for granted spelt out."""
    if release is None and re.fullmatch(r"dopatorch\..*\.Gymnasium", str(config.get("_target_"))):
        return {"action_mask": False} | config
    return _marked(config) if release is None else config


def upgraded_checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    """Returns a checkpoint's content with today's entries. Its tensors are found by `stored_name`."""
    if content["format_version"] > 1:
        return content
    return content | {
        "extra": content["extra"] | {"sources": None, "changes": []},
        "needs_python": not content["whole"] and content["engine"] != "fused",
    }


def stored_table(name: str, table: Tensor, version: int) -> Tensor:
    """Returns a shared table as it was when a checkpoint's digest of it was taken."""
    return table.long() // 2 if version == 1 and name.endswith(".arrivals") else table


def stored_name(name: str, stored: Container[str], version: int) -> str | None:
    """Returns the name under which a checkpoint has a learner's tensor, or None if it needs none.

    A tensor that is simply missing keeps its name.
    """
    if version > 1 or name in stored:
        return name
    if re.fullmatch(ADDED, name):
        return None
    candidates = (re.sub(rf"\.{new}(?=\.|$)", f".{old}", name) for new, old in RENAMED)
    return next((each for each in candidates if each in stored), name)
