"""Lets a large product apply what follows it, such as a bias and a tanh, while its sums are in registers."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from dopatorch.engine.fused.ir import Block, Node, Statement, Store, rewrite, stride, walk, written
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.vectorise import is_product


@dataclass(eq=False, kw_only=True)
class Finished(Store):
    """Stores `epilogue`, in which `total` stands for the sum."""

    total: Node
    epilogue: Node

    @property
    def loads(self) -> frozenset[Node]:
        return super().loads | self.epilogue.loads - {self.total}

    def changed(self, change: Callable[[Node], Node]) -> Store:
        return replace(super().changed(change), total=change(self.total), epilogue=change(self.epilogue))  # type: ignore[call-arg]


def with_epilogues(body: list[Statement], reads: Counter | None = None) -> list[Statement]:
    """Returns the body with each such pair of stores as one. It changes no bit."""
    reads = reads or Counter(load.data for statement in walk(body) for load in statement.loads)
    result: list[Statement] = []
    for each in body:
        if isinstance(each, Block):
            result.append(replace(each, body=with_epilogues(each.body, reads)))
            continue
        for k, product in enumerate(result):
            if type(product) is not Store or reads[product.buffer] > 1:
                continue
            both = _finished(product, each)
            if both and written(result[k + 1 :]).isdisjoint(_buffers(product)):  # so the product can wait
                del result[k]
                each = both
                break
        result.append(each)
    return result


def _buffers(store: Store) -> set[Buffer]:
    return {load.data for load in store.loads | {store.target}}


def _finished(product: Store, reader: Store) -> Finished | None:
    """Both as one store, if the reader makes one element from each sum."""
    total = next((load for load in reader.loads if load.data == product.buffer), None)
    if total is None or reader.reduction or not is_product(product) or product.buffer.kind != "temporary":
        return None
    is_index = any(total in load.args[0].loads for load in reader.loads)
    reads_neighbours = any(load.data == reader.buffer for load in reader.loads - {reader.target})
    if is_index or reads_neighbours or reader.buffer in _buffers(product):
        return None
    same = _matching_axes(product, reader, total)
    if rewrite(total, same) is not product.target or {*same.values()} != {*product.axes}:
        return None
    reader = reader.rewritten(same)
    along = product.vector
    stores_vectors = along is not None and along is not product.across and stride(reader.address, along) == 1
    if not stores_vectors or not all(stride(reader.address, x) for x in product.axes):
        return None
    return Finished(
        **vars(replace(product, target=reader.target)), total=product.target, epilogue=reader.value
    )


def _matching_axes(product: Store, reader: Store, total: Node) -> dict[Node, Node]:
    """For each of the reader's axes, the product's that goes through the sums in the same way."""
    written_by = {(along.size, stride(product.address, along)): along for along in product.axes}
    return {x: written_by.get((x.size, stride(total.args[0], x)), x) for x in reader.axes}
