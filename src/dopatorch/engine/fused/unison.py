"""Lanes whose learners read the same rows of a shared table, as at the same moment of a trial.

One read then serves them all, so even long arrays are best interleaved. That the rows are the same is checked
at each read. Where they are not, each lane reads its own, and the kernel stops after that step.
"""

import itertools
from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import (
    Block,
    Node,
    Statement,
    Store,
    affine,
    linear,
    rewrite,
    stores,
    stride,
)
from dopatorch.engine.fused.lanes import Lanes
from dopatorch.engine.fused.layout import FEW, LONG, REGISTER_LANES
from dopatorch.engine.fused.schedule import SMALL, variable

APART = variable("apart", torch.bool)
"""Whether the lanes have wanted different rows."""


def _shared_rows(store: Store) -> list[Node]:
    """The long rows that data picks from tables which all learners share."""
    along = store.vector
    picked = (x for x in store.value.loads if x.data.kind == "shared" and x.args[0].loads)
    rows = [x for x in picked if along and along.size >= LONG and stride(x.args[0], along) == 1]
    return sorted(rows, key=lambda x: x.data.name)


def may_be_in_unison(step: list[Statement]) -> bool:
    """Whether such rows are picked by a clock, not by chance or by what is learnt, and all else is small."""
    everything = stores(step)
    sources = {x for store in everything for row in _shared_rows(store) for x in row.args[0].loads}
    count = None
    while count != (count := len(sources)):
        buffers = {x.data for x in sources}
        sources |= {x for store in everything if store.buffer in buffers for x in store.loads}
    own = {x for store in everything for x in store.loads | {store.target} if x.data.kind != "shared"}
    is_small = all(x.data.size <= SMALL and not x.args[0].loads for x in own)
    return bool(sources) and is_small and not any(x.dtype.is_floating_point for x in sources)


def _written_out(store: Store) -> Store:
    """A sum of products as one expression, in the same order. Its partial sums then need few registers."""
    is_dot = store.reduction == "add" and store.value.op == "mul" and store.value.dtype.is_floating_point
    if not is_dot or store.ways <= FEW or store.work > SMALL:
        return store
    partial = [store.value.like(-0.0)] * store.ways
    loops = sorted(store.reduced, key=lambda x: x is store.across)
    for point in itertools.product(*(range(x.size) for x in loops)):
        at = {along: affine(offset=k) for along, k in zip(loops, point)}
        a, b = (rewrite(factor, at) for factor in store.value.args)
        way = point[-1] % store.ways
        partial[way] = a.apply("fma", b, partial[way])
    while half := len(partial) // 2:
        partial = [a + b for a, b in zip(partial[:half], partial[half:])]
    return Store(store.target, partial[0], store.axes)


class InUnison(Lanes):
    def __init__(self, step: list[Statement], others: list[Statement], most: int) -> None:
        super().__init__(step, others, min(most, REGISTER_LANES))
        self.interleaved |= {x for x in self.types if x.size <= SMALL}

    def goes_in_turn(self, statement: Statement) -> bool:
        return False

    def _compared(self, index: Node, store: Store) -> Store:
        """Notes in `APART` if any lane's index is not the first lane's."""
        differs = self._moved(index, self.all).differs(self._moved(index, affine()))
        loops = (*(x for x in store.axes + store.reduced if x in index.axes), self.all)
        return Store(
            APART, APART | differs, (), "or", loops, vector=self.all, across=self.all, ways=self.count
        )

    def spread(self, store: Store) -> list[Statement]:
        rows = _shared_rows(store)
        if not rows or store.buffer not in self.types:
            return super().spread(store)
        indices = dict.fromkeys(atom for row in rows for atom in linear(row.args[0])[0] if atom.loads)
        as_one = store.rewritten({row: Node("first_lane", row.dtype, [row]) for row in rows})
        turn: list[Statement] = [*self.alone([replace(store, vector=None)]), Store(self.one, self.one + 1)]
        return [
            *(self._compared(index, store) for index in indices),
            Block(~APART, super().spread(_written_out(as_one))),
            Block(APART, [Store(self.one, self.one.like(0)), Block(self.one < self.count, turn, True)]),
        ]
