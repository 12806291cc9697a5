"""Lanes whose learners read the same rows of a shared table, as at the same moment of a trial.

The clock that picks the rows is then worked out once for all lanes, and so is any long array that follows
from it and from equal settings, such as a trace. One read serves them all, so even long arrays are best
interleaved. That the lanes agree is checked whenever one has been served alone.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum

from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    axis,
    bits_of,
    packed,
    rewrite,
    stores,
    stride,
    with_loads,
    written,
)
from dopatorch.engine.fused.lanes import Lanes, runs
from dopatorch.engine.fused.layout import FEW, LONG, REGISTER_LANES, element_types
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.schedule import SMALL

NEAREST_CACHE = 1 << 15  # bytes


class Sharing(IntEnum):
    """What lanes hope to have in common."""

    FOLLOWERS = 0
    """The clock, and the arrays that follow from it."""
    CLOCK = 1
    NOTHING = 2


def _sources(step: list[Statement], places: Iterable[Node]) -> set[Node]:
    """The places, and all that a step reads on its way to them."""
    found, count = set(places), None
    while count != (count := len(found)):
        buffers = {x.data for x in found}
        found |= {x for store in stores(step) if store.buffer in buffers for x in store.loads}
    return found


def _learners_own(places: Iterable[Node]) -> set[Buffer]:
    return {x.data for x in places if x.data.kind == "learner"}


def _shared_rows(store: Store) -> list[Node]:
    """The long rows that data picks from tables which all learners share."""
    along = store.vector
    picked = (x for x in store.value.loads if x.data.kind == "shared" and x.args[0].loads)
    return [x for x in picked if along and along.size >= LONG and stride(x.args[0], along) == 1]


def clock_of(step: list[Statement]) -> set[Buffer]:
    """The state that picks such rows. Empty if chance or learning has a say, or if a learner is large."""
    everything = stores(step)
    sources = _sources(
        step, (x for each in everything for row in _shared_rows(each) for x in row.args[0].loads)
    )
    own = {x for store in everything for x in store.loads | {store.target} if x.data.kind != "shared"}
    is_small = all(x.data.size <= SMALL and not x.args[0].loads for x in own)
    return (
        _learners_own(sources) if is_small and not any(x.dtype.is_floating_point for x in sources) else set()
    )


def followers(step: list[Statement], begin: list[Statement]) -> set[Buffer]:
    """The long arrays that owe nothing to earlier episodes, with the state and settings that they read."""
    lasting = written(step) - written(begin)
    long = (x.target for x in stores(step) if x.buffer.kind == "learner" and x.work >= LONG)
    sources = (_learners_own(_sources(step, [place])) for place in long)
    return set().union(*(each for each in sources if each.isdisjoint(lasting)))


def _is_long_dot(store: Statement) -> bool:
    if isinstance(store, Block) or store.reduction != "add" or store.value.op != "mul":
        return False
    return store.value.dtype.is_floating_point and store.ways > FEW and store.work <= SMALL


def _written_out(dot: Store) -> list[Store]:
    """A sum of products without its loop, in the same order. Its partial sums then need few registers."""
    dtype = dot.value.dtype
    size = math.prod(x.size for x in dot.axes) * SIZES[dtype]
    loops = sorted(dot.reduced, key=lambda x: x is dot.across)
    partial = [dot.value.like(-0.0)] * dot.ways
    for point in itertools.product(*(range(x.size) for x in loops)):
        at = {along: affine(offset=k) for along, k in zip(loops, point)}
        a, b = (rewrite(factor, at) for factor in dot.value.args)
        way = point[-1] % dot.ways
        partial[way] = a.apply("fma", b, partial[way])

    def tree(terms: list[Node], total: Node) -> list[Store]:
        if len(terms) == 1:
            return [Store(total, terms[0], dot.axes)]
        halves = (Buffer("temporary", f"{total.data.name}.{half}", size) for half in ("even", "odd"))
        even, odd = (Node("load", dtype, [packed(dot.axes)], half) for half in halves)
        return [
            *tree(terms[::2], even),
            *tree(terms[1::2], odd),
            Store(total, (even + odd).apply("promptly"), dot.axes),
        ]

    return tree(partial, dot.target)


def _with_dots_abreast(step: list[Statement]) -> list[Statement]:
    """Writes out the long sums. Those that need not wait for each other take turns, and so share reads."""
    result: list[Statement] = []
    for _, run in sorted(runs(step, _is_long_dot).items()):
        if not _is_long_dot(run[0]):
            result += run
            continue
        parts = [_written_out(dot) for dot in stores(run)]
        totals = written(run)
        are_independent = len(totals) == len(run) and all(
            x.data not in totals for dot in run for x in dot.loads
        )
        result += filter(
            None, itertools.chain(*(itertools.zip_longest(*parts) if are_independent else parts))
        )
    return result


class InUnison(Lanes):
    """Its steps keep one copy of the state that is alike: the `clock`, and perhaps `more`."""

    def __init__(
        self, step: list[Statement], others: list[Statement], most: int, clock: set[Buffer], more: set[Buffer]
    ) -> None:
        self.without = {Sharing.NOTHING: clock, Sharing.CLOCK: more - clock}
        """What is left to share if any of these buffers differs."""
        alike = clock | more
        self.alike = {x: replace(x, kind="temporary", name=f"#unison.{x.name}") for x in alike}
        self.changing = sorted(alike & written(step), key=lambda x: x.name)
        self.step = _with_dots_abreast(self._with_one_copy(step))
        size = sum(x.size for x in element_types(self.step, "learner"))
        count = most if most * size <= NEAREST_CACHE else min(most, REGISTER_LANES)
        super().__init__(self.step, step + others, count)
        self.interleaved |= {x for x in self.types if x.size <= SMALL}

    def _with_one_copy(self, body: list[Statement]) -> list[Statement]:
        moved = functools.partial(with_loads, change=self._common)
        return [
            Block(moved(x.condition), self._with_one_copy(x.body), x.repeats)
            if isinstance(x, Block)
            else x.changed(moved)
            for x in body
        ]

    def _common(self, place: Node) -> Node:
        return Node("load", place.dtype, place.args, self.alike.get(place.data, place.data))

    def _elements(self, buffer: Buffer) -> tuple[Node, tuple[Node, ...]]:
        """Any element of a learner's buffer, and the loop over them."""
        dtype = self.types[buffer]
        index = axis(buffer.size // SIZES[dtype])
        return Node("load", dtype, [index], buffer), tuple(index.axes)

    def joining(self, apart: Node, verdict: Node) -> list[Statement]:
        """Takes the first lane's copies. If another's differ, sets `apart` and the queue's `verdict`."""
        result: list[Statement] = []
        for left, buffers in self.without.items():
            checks: list[Statement] = []
            for place, loop in map(self._elements, sorted(buffers, key=lambda x: x.name)):
                differs = apart | bits_of(self.place(place, self.all)).differs(bits_of(self._common(place)))
                in_any_lane = Store(apart, differs, (), "or", (*loop, self.all), ways=self.count)
                checks += [
                    Store(self._common(place), self.place(place, affine()), loop),
                    replace(in_any_lane, vector=self.all, across=self.all),
                ]
            result.append(Block(~apart, [*checks, Block(apart, [Store(verdict, verdict.like(-left))])]))
        return result

    def parting(self) -> list[Statement]:
        """Hands each lane what the steps have made of the one copy."""
        elements = map(self._elements, self.changing)
        return self.together([Store(place, self._common(place), loop) for place, loop in elements])

    def goes_in_turn(self, statement: Statement) -> bool:
        return False


def in_unison(body: dict[str, list[Statement]], most: int, sharing: Sharing) -> InUnison | None:
    """Such lanes, if the program has a clock to share."""
    step, begin = body["step"], body["begin_episode"]
    if sharing == Sharing.NOTHING or not (clock := clock_of(step)):
        return None
    more = followers(step, begin) if sharing == Sharing.FOLLOWERS else set()
    return InUnison(step, begin + body["end_episode"], most, clock, more)
