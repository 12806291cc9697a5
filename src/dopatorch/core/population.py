"""From one learner to many, and back."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dopatorch.core.copying import copy_with, overlapping
from dopatorch.core.generators import TURN
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.part import learner_tensors, parts, register_loose, require_one_learner, shared_tensors
from dopatorch.core.random import Stream
from dopatorch.errors import SettingError

M = TypeVar("M", bound=nn.Module)


def with_state(module: M, tensors: dict[str, Tensor]) -> M:
    """A copy of `module` that holds these per-learner tensors."""
    replacements = {table: table for table in shared_tensors(module).values()}
    for name, old in learner_tensors(module).items():
        replacements[old] = _like(old, tensors.get(name, old))
    return copy_with(module, replacements)


def clone(module: M) -> M:
    """A copy of `module` with per-learner tensors of its own."""
    return with_state(module, {name: x.detach().clone() for name, x in learner_tensors(module).items()})


def moved(module: M, device: str) -> M:
    """`module` on this device. Unlike `Module.to`, it takes the tensors' aliases along."""
    tensors = (*module.parameters(), *module.buffers())
    if all(x.device.type == device for x in tensors):
        return module
    return copy_with(module, {x: _like(x, x.detach().to(device)) for x in tensors})


def _like(old: Tensor, new: Tensor) -> Tensor:
    """A parameter's replacement must be a parameter too."""
    needs_wrapping = isinstance(old, nn.Parameter) and not isinstance(new, nn.Parameter)
    return nn.Parameter(new, old.requires_grad) if needs_wrapping else new


def select(population: M, learners: Sequence[int] | Tensor) -> M:
    """A copy of some learners of a population."""
    index = torch.as_tensor(learners)
    return with_state(
        population, {name: x.detach()[index] for name, x in learner_tensors(population).items()}
    )


def learner_views(module: nn.Module) -> list[str]:
    """The paths of the kept views of per-learner tensors, which could not follow into a population."""
    if is_all_shipped(module):
        return []
    own = set(map(id, learner_tensors(module).values()))
    groups = [group for group in overlapping(module) if any(id(x) in own for _, x in group)]
    return [min(group, key=lambda each: id(each[1]) in own)[0] for group in groups]


def populate(module: M, seeds: Sequence[int], variants: Sequence[dict[str, Tensor]] = ()) -> M:
    """A population of `module`, on its device, with one learner per seed.

    Each of `variants` is another set of values for its tensors, and then gets one learner per seed.
    """
    register_loose(module)
    require_one_learner(module)
    if found := learner_views(module):
        raise SettingError(f"{found[0]} is a view of one learner's tensor; take the view where it is used")
    own = learner_tensors(module)
    variants = variants or [own]
    stacked = {name: torch.cat([each[name] for each in variants]).to(x.device) for name, x in own.items()}
    population = with_state(module, {name: x.repeat_interleave(len(seeds), 0) for name, x in stacked.items()})
    initialise(population, torch.from_numpy(np.tile(seeds, len(variants))))
    return population


def initialise(population: nn.Module, seeds: Tensor) -> None:
    """Seed the streams, and let each new part draw what is random about it. A trained part stays as it is."""
    reseed(population, seeds)
    for part in parts(population):
        if not part.initialised:
            part.initialise()
            part.initialised = True


def in_slices(population: M, size: int) -> Iterator[M]:
    """Populations of up to `size` learners, whose tensors are views of this one's. Each lasts one turn."""
    slices = {name: x.split(size) for name, x in learner_tensors(population).items()}
    window = with_state(population, {name: each[0] for name, each in slices.items()})
    for tensors in zip(*slices.values()):
        for own, some in zip(learner_tensors(window).values(), tensors):
            own.data = some  # copying the modules for each slice would take longer than the work
        yield window


def reseed(population: nn.Module, seeds: Tensor, purpose: str = "") -> None:
    for path, module in population.named_modules(prefix=purpose):
        if isinstance(module, Stream):
            module.seed(seeds, path)


@contextlib.contextmanager
def torch_threads(most: int) -> Iterator[None]:
    """Keep torch's own operators to this many threads. Any more would spin between its calls."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(most, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def precision(dtype: torch.dtype) -> Iterator[None]:
    """Make `dtype` torch's default, which parts follow when they are built and when they step."""
    with TURN:
        before = torch.get_default_dtype()
        torch.set_default_dtype(dtype)
        try:
            yield
        finally:
            torch.set_default_dtype(before)
