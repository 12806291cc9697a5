"""From one learner to many, and back."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from dopatorch.core.part import assign, learner_tensors, parts, require_one_learner, shared_tensors
from dopatorch.core.random import Stream

M = TypeVar("M", bound=nn.Module)


def with_state(module: M, tensors: dict[str, Tensor]) -> M:
    """A copy of `module` that holds these per-learner tensors."""
    uncopied = (*learner_tensors(module).values(), *shared_tensors(module).values())
    twin = copy.deepcopy(module, {id(tensor): tensor for tensor in uncopied})
    assign(twin, tensors)
    return twin


def select(population: M, learners: Sequence[int] | Tensor) -> M:
    """A copy of some learners of a population."""
    index = torch.as_tensor(learners)
    return with_state(population, {name: x[index] for name, x in learner_tensors(population).items()})


def populate(module: M, seeds: Sequence[int], variants: Sequence[dict[str, Tensor]] = ()) -> M:
    """A population of `module`, with one learner per seed.

    Each of `variants` is another set of values for its tensors, and then gets one learner per seed.
    """
    require_one_learner(module)
    variants = variants or [learner_tensors(module)]
    stacked = {name: torch.cat([each[name] for each in variants]) for name in variants[0]}
    population = with_state(module, {name: x.repeat_interleave(len(seeds), 0) for name, x in stacked.items()})
    reseed(population, torch.as_tensor(seeds).repeat(len(variants)))
    for part in parts(population):
        part.initialise()
    return population


def in_slices(population: M, size: int) -> Iterator[M]:
    """Populations of up to `size` learners, whose tensors are views of this one's."""
    slices = {name: x.split(size) for name, x in learner_tensors(population).items()}
    for tensors in zip(*slices.values()):
        yield with_state(population, dict(zip(slices, tensors)))


def reseed(population: nn.Module, seeds: Tensor, purpose: str = "") -> None:
    for path, module in population.named_modules(prefix=purpose):
        if isinstance(module, Stream):
            module.seed(seeds, path)


@contextlib.contextmanager
def precision(dtype: torch.dtype) -> Iterator[None]:
    """Make `dtype` torch's default, which parts follow when they are built and when they step."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
