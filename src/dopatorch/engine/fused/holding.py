"""Keeps side by side the entries of a table that every step adds to, as for a ring of recent visits.

Adding to many places that data picks goes one element at a time. Where a step changes only one of those
places, their entries are *held* in slots, which take the additions in vectors. In the table a held entry
leaves a *tag*, which sends a read to its slot. The entry goes back when the slot is given another place, or
when the learner leaves the kernel.

Of several slots with the same place, one holds the entry. If another has anything to add, that step's
additions are made in the table itself. So no bit of a result changes.
"""

import torch

from dopatorch.engine.fused.instructions import whole_vector
from dopatorch.engine.fused.ir import (
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    bits_of,
    expanded,
    linear,
    rewrite,
    stores,
    uses,
    where,
    with_loads,
)
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.vectorise import vectorised

Bodies = dict[str, list[Statement]]
FIRST_TAG = {torch.float: 0x7F9A << 16, torch.double: 0x7FF3_A5C3_9A5C << 16}
"""Signalling NaNs, which no arithmetic produces. A slot's number goes in the last 16 bits."""


def with_entries_held(bodies: Bodies) -> Bodies:
    """Adds the bodies `enter` and `leave`, which a learner must run before and after the others."""
    bodies = {"enter": [], "leave": []} | bodies
    for each in bodies["step"]:
        if isinstance(each, Store) and (index := _listed_index(each)) and _suits(each, index.args[0], bodies):
            return with_entries_held(_Slots(each, index).put_in(bodies))
    return bodies


def _listed_index(store: Store) -> Node | None:
    """`places[i]` with its check, if the store is `table[places[i]] += terms[i]` for all of `places`."""
    if store.reduction or store.value.op != "add" or store.value.args[0] is not store.target:
        return None
    index = next(iter(linear(store.address)[0]), store.address)
    if len(store.axes) != 1 or index.op != "check" or linear(store.address) != linear(index):
        return None
    place = index.args[0]
    is_listed = place.op == "load" and linear(place.args[0]) == linear(store.axes[0])
    return index if is_listed and place.data.size == store.work * SIZES[place.dtype] else None


def _suits(addition: Store, place: Node, bodies: Bodies) -> bool:
    """Whether one place changes before it, the table is otherwise only read, and idle terms are marked."""
    table, terms = addition.buffer, addition.value.args[1]
    if terms.dtype not in FIRST_TAG or {table.kind, place.data.kind} != {"learner"} or addition.work > 2**16:
        return False
    everything = [each for body in bodies.values() for each in body]
    others = [x for x in stores(everything) if x is not addition]
    reads = [(x, load) for x in others for load in x.loads if load.data == table]
    moves = [x for x in others if x.buffer == place.data]
    before = bodies["step"][: bodies["step"].index(addition)]
    sources = [terms, *(x.value for x in others if terms.op == "load" and x.buffer == terms.data)]
    return (
        [(x.work, x.target.dtype, x.reads_itself, x in before) for x in moves]
        == [(1, place.dtype, False, True)]
        and uses(everything)[table] == len(reads) + 2  # the addition's own
        and addition.target not in terms.loads
        and all(load.dtype == terms.dtype for _, load in reads)
        and 2 * sum(x.work for x, _ in reads) < addition.work
        and any(x.op == "select" and x.args[2] is x.like(-0.0) for x in sources)
    )


class _Slots:
    def __init__(self, addition: Store, index: Node) -> None:
        self.addition = addition
        self.index = index
        self.terms = addition.value.args[1]
        self.real = self.terms.dtype
        self.integer = bits_of(self.terms).dtype
        (self.each,) = addition.axes
        self.room = whole_vector(self.each.size)

    def _array(self, name: str, dtype: torch.dtype, slot: Node | None = None) -> Node:
        """A slot's element of a temporary that outlasts the step or, without a slot, a variable."""
        size = SIZES[dtype] * (self.room if slot else 1)
        buffer = Buffer("temporary", f"#held.{self.addition.buffer.name}.{name}", size)
        return Node("load", dtype, [slot or affine()], buffer)

    def _entry(self, slot: Node) -> Node:
        return self._array("entries", self.real, slot)

    def _repeats(self, slot: Node) -> Node:
        """All ones if another slot holds the entry of this one's place, or else 0."""
        return self._array("repeats", self.integer, slot)

    def _home(self, slot: Node) -> Node:
        """The table's element at the place that is listed for a slot."""
        return rewrite(self.addition.target, {self.each: slot})

    def _tag(self, slot: Node) -> Node:
        return Node("bitcast", self.real, [slot.to(self.integer) | FIRST_TAG[self.real]])

    def _is_tag(self, element: Node) -> Node:
        return (bits_of(element) & -self.room).equals(FIRST_TAG[self.real])

    def _slot_in(self, element: Node) -> Node:
        return Node("within", torch.int64, [(bits_of(element) & self.room - 1).to(torch.int64)], (self.room,))

    def _holds(self, slot: Node) -> Node:
        return bits_of(self._home(slot)).equals(bits_of(self._tag(slot)))

    def _meant(self, element: Node) -> Node:
        return where(self._is_tag(element), self._entry(self._slot_in(element)), element)

    def _put_back(self, slot: Node) -> Store:
        home = self._home(slot)
        return Store(
            home, where(self._holds(slot), self._entry(slot), home), (slot,) if slot is self.each else ()
        )

    def _take(self, slot: Node) -> list[Store]:
        """From the table, or from the slot that has held the entry so far."""
        found = self._array("found", self.real)
        rival = self._repeats(self._slot_in(found))
        return [
            Store(found, self._home(slot)),
            Store(rival, where(self._is_tag(found), -1, rival)),
            Store(self._repeats(slot), rival.like(0)),
            Store(self._entry(slot), self._meant(found)),
            Store(self._home(slot), self._tag(slot)),
        ]

    def _take_all(self, preferred: Node | None = None) -> list[Statement]:
        i, home = self.each, self._home(self.each)
        claims = [self._tag(i), where(preferred, self._tag(i), home)] if preferred else [self._tag(i)]
        return [
            Store(self._entry(i), home, (i,)),
            *(Store(home, claim, (i,)) for claim in claims),
            Store(self._repeats(i), self._holds(i).to(self.integer) - 1, (i,)),
        ]

    def _add(self) -> list[Statement]:
        i, clash = self.each, self._array("clash", self.integer)
        effect = bits_of(self.terms) ^ bits_of(self.terms.like(-0.0))
        return [
            vectorised(Store(clash, effect & self._repeats(i), (), "or", (i,))),
            Block(clash.differs(0), [self._put_back(i), self.addition]),
            vectorised(Store(self._entry(i), self._entry(i) + self.terms, (i,))),
            Block(clash.differs(0), self._take_all(preferred=effect.differs(0))),
        ]

    def _statements(self, store: Store) -> list[Statement]:
        if store is self.addition:
            return self._add()
        table = self.addition.buffer
        store = store.changed(
            lambda node: with_loads(node, lambda x: self._meant(x) if x.data == table else x)
        )
        if store.buffer != self.index.args[0].data:
            return [store]
        return [self._put_back(store.address), store, *self._take(store.address)]

    def put_in(self, bodies: Bodies) -> Bodies:
        result = {name: expanded(body, self._statements) for name, body in bodies.items()}
        result["enter"] += self._take_all()
        result["leave"].append(self._put_back(self.each))
        return result
