"""Lanes whose learners read the same rows of a shared table, as at the same moment of a trial.

The clock that picks the rows is then worked out once for all lanes, and so is any long array that follows
from it and from equal settings, such as a trace. One read serves them all, so even long arrays are best
interleaved. That the lanes agree is checked whenever one has been served alone.
"""

import functools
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
    stores,
    stride,
    with_loads,
    written,
)
from dopatorch.engine.fused.lanes import Lanes
from dopatorch.engine.fused.layout import LONG, REGISTER_LANES, element_types
from dopatorch.engine.fused.one_pass import with_dots_abreast, with_update_deferred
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
        self.steps = with_update_deferred(with_dots_abreast(self._with_one_copy(step)))
        size = sum(x.size for x in element_types(self.steps.step, "learner"))
        count = most if most * size <= NEAREST_CACHE else min(most, REGISTER_LANES)
        super().__init__(self.steps.step, step + others, count)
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

    def stepping(self, goes_on: Node, look: Store) -> list[Statement]:
        """Steps, each with a `look` at the lanes. Then each lane gets what they have made of the one copy."""
        elements = map(self._elements, self.changing)
        parting = [Store(place, self._common(place), loop) for place, loop in elements]
        return [
            *self.together(self.steps.before),
            Block(goes_on, [*self.together(self.steps.step), look], repeats=True),
            *self.together([*self.steps.after, *parting]),
        ]

    def goes_in_turn(self, statement: Statement) -> bool:
        return False


def in_unison(body: dict[str, list[Statement]], most: int, sharing: Sharing) -> InUnison | None:
    """Such lanes, if the program has a clock to share."""
    step, begin = body["step"], body["begin_episode"]
    if sharing == Sharing.NOTHING or not (clock := clock_of(step)):
        return None
    more = followers(step, begin) if sharing == Sharing.FOLLOWERS else set()
    return InUnison(step, begin + body["end_episode"], most, clock, more)
