"""Tells whether two learners differ in per-learner values alone, and so can share a population."""

from typing import Any

from torch import nn

from dopatorch.core.description import describe, names_within, python_attributes
from dopatorch.core.part import learner_tensors, parts, shared_tensors

Structure = tuple[tuple[str, Any], ...]


def structure(root: nn.Module, with_settings: bool = False) -> Structure:
    """All but the per-learner values, by dotted name. What cannot be described equals nothing else."""
    described: dict[str, Any] = python_attributes(root)
    described |= {name: (x.shape, x.dtype, x.requires_grad) for name, x in learner_tensors(root).items()}
    described |= {name: describe(table) for name, table in shared_tensors(root).items()}
    if with_settings:
        known = names_within(root)
        for part in parts(root):
            described[f"{known[id(part)]}.settings"] = describe(part.settings, known)
    return tuple((name, object() if value is None else value) for name, value in described.items())
