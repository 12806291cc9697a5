"""Lets a large product apply what follows it, such as a bias and a tanh, while its sums are in registers."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from dopatorch.engine.fused.ir import Block, Node, Statement, Store, linear, rewrite, stride, walk, written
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
        for product in result:
            if (
                type(product) is not Store
                or reads[product.buffer] > 1
                or not (both := _finished(product, each))
            ):
                continue
            if written(result[result.index(product) + 1 :]).isdisjoint(_buffers(product)):
                result.remove(product)
                each = both
                break
        result.append(each)
    return result


def _buffers(store: Store) -> set[Buffer]:
    return {load.data for load in store.loads | {store.target}}


def _finished(product: Store, reader: Store) -> Finished | None:
    read = [load for load in reader.loads if load.data == product.buffer]
    if not read or not is_product(product) or product.vector in (None, product.across):
        return None
    if any(read[0] in load.args[0].loads for load in reader.loads):  # the sum serves as an index
        return None
    elsewhere = any(load.data == reader.buffer for load in reader.loads - {reader.target})
    if (
        reader.reduction
        or elsewhere
        or reader.buffer in _buffers(product)
        or product.buffer.kind != "temporary"
    ):
        return None
    steps = linear(product.address)[0]
    by_shape = {(along.size, steps.get(along)): along for along in product.axes}
    steps = linear(read[0].args[0])[0]
    same = {along: by_shape.get((along.size, steps.get(along)), along) for along in reader.axes}
    if rewrite(read[0], same) is not product.target or {*same.values()} != {*product.axes}:
        return None
    reader = reader.rewritten(same)
    if stride(reader.address, product.vector) != 1 or not all(
        stride(reader.address, x) for x in product.axes
    ):
        return None
    return Finished(
        **vars(replace(product, target=reader.target)), total=product.target, epilogue=reader.value
    )
