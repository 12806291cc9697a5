"""Chooses the axis that each store spreads over a vector, and with it the order of each sum."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import torch

from dopatorch.engine.fused.ir import SIZES, VECTOR_BYTES, Node, Store, axis, stride
from dopatorch.engine.fused.reshape import recut

WIDTH = 16  # elements in one pass of a loop
TILE = 8  # sums that go side by side
DEEP = 16  # operations that wait for each other
NEAR = 4  # the largest stride at which reading everything beats picking
PICK = 3  # instructions to move one element between memory and a lane
SUM_WIDTH = 32  # more partial sums than one register holds, so that additions overlap
LARGE = 1024  # elements of work, from which a store is worth more code
HUGE = 1 << 23  # from here on a product outgrows the caches, unless its vectors lie along its results
ROW = 4  # picked elements that lie side by side are fetched together, up to this many


def computed(*roots: Node) -> list[Node]:
    """The nodes that usually take an instruction."""
    found, frontier = set(roots), list(roots)
    while frontier:
        node = frontier.pop()
        new = set(node.args[::2] if node.op == "rarely" else node.args) - found
        found |= new
        frontier += new
    return [node for node in found if node.op not in ("const", "affine", "axis", "within")]


def row_axis(place: Node, axes: tuple[Node, ...]) -> Node | None:
    """A short axis along which an access is contiguous."""
    return next((x for x in axes if x.size <= ROW and stride(place.args[0], x) == 1), None)


def _instructions(store: Store, node: Node, vector: Node) -> float:
    """For one node, over the whole of the vector axis."""
    vectors = math.ceil(vector.size * max(4, SIZES[node.dtype]) / VECTOR_BYTES)
    step, writes = stride(node.args[0], vector) if node.op == "load" else 1, node is store.target
    if (node.op, node.dtype) == ("mul", torch.int64):
        return vectors * 7  # pieced together from halves
    if step == 1:
        return vectors * (1 if vector.size >= ROW else 2)  # what is shorter mostly comes from scalars
    if step is not None and 1 < step <= (2 if writes else NEAR):
        return vectors * (step + 1)
    row = None if writes else row_axis(node, store.axes + store.reduced)
    return vector.size * PICK * (1.5 / row.size if row else 1)


def cost(store: Store, vector: Node | None) -> float:
    """Roughly how many instructions the store takes."""
    total = math.fsum(  # exact, so that the order of a set decides no tie
        (_instructions(store, node, vector) if vector and vector in node.axes else 1)
        * math.prod(along.size for along in node.axes - {vector})
        for node in computed(store.target, store.value)
    )
    if store.reduction:
        width = min(vector.size, 8) if vector else 1
        sideways = 2 * math.log2(width) * math.prod(x.size for x in store.axes) * (vector in store.reduced)
        total += store.work / width + sideways
    return total


def sharing(store: Store, vector: Node | None = None) -> list[Node]:
    """The axes of a product's results along which a factor stays the same: one with `vector`, if given."""
    factors = [x for x in store.value.args if vector is None or vector in x.axes]
    shared = [x for x in store.axes[::-1] if any(x not in factor.axes for factor in factors)]
    return [x for x in shared if x is not vector and stride(store.address, x)]


def is_product(store: Store, reusing: Callable[[Iterable], bool] = all) -> bool:
    """Whether it is a large sum of products in which both factors are reused, as in a matrix product.

    With `reusing=any` one factor is enough, as in the product of a matrix and a vector.
    """
    if store.reduction != "add" or store.value.op != "mul" or not store.value.dtype.is_floating_point:
        return False
    reused = reusing(set(store.axes) - factor.axes for factor in store.value.args)
    return reused and store.work >= LARGE and not store.reads_itself


def vectorised(store: Store) -> Store:
    independent = [x for x in store.axes if stride(store.address, x) and x is not store.ordered]
    options = [None, *reversed([*store.reduced, *independent])]
    if is_product(store) and store.work >= HUGE:
        options = [x for x in reversed(independent) if x.size >= WIDTH] or options
    vector = min(options, key=lambda x: cost(store, x))
    if not store.reduced:
        return replace(store, vector=vector)
    across, most = (vector, SUM_WIDTH) if vector and vector in store.reduced else (store.reduced[-1], 4)
    if vector and vector is not across and is_product(store) and sharing(store, vector):
        most = 1  # the results of a block overlap each other
    return replace(store, vector=vector, across=across, ways=min(most, 1 << (across.size - 1).bit_length()))


def weaves(store: Store, pair: Node) -> bool:
    """Whether the two vectors along `pair` fill alternate places, and so can be stored as one."""
    if store.reduction or store.vector is None or pair.size != 2:
        return False
    return (stride(store.address, pair), stride(store.address, store.vector)) == (1, 2)


def tiled(store: Store) -> tuple[Store, Node | None]:
    """The store with a short axis to unroll, whose elements share operands or overlap their delays."""
    vector = store.vector
    others = [x for x in store.axes[::-1] if x is not vector and stride(store.address, x)]
    if vector is None or store.ordered or not others:
        return store, None
    if vector is store.across:
        return store, next((x for x in others if x.size <= TILE and vector.size <= WIDTH), None)
    picked = [load for load in store.loads if stride(load.args[0], vector) is None]
    if store.work >= LARGE and not store.reduction and not store.reads_itself:
        picked += [load for load in store.loads if (stride(load.args[0], vector) or 0) > NEAR]
    for along in others:
        if weaves(store, along) or any(row_axis(place, (along,)) for place in picked):
            return store, along
    if vector.size < WIDTH and store.value.depth >= DEEP and others[0].size % 2 == 0 and not store.reduction:
        return recut(store, others[0], [(axis(others[0].size // 2), 2), (pair := axis(2), 1)]), pair
    return store, None
