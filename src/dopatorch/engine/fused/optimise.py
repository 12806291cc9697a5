"""Removes stores that nothing reads, and keeps elementwise results as expressions instead of arrays."""

from collections import Counter, defaultdict
from dataclasses import replace

from dopatorch.engine.fused.ir import (
    MAX_DEPTH,
    SIZES,
    Block,
    Node,
    Statement,
    Store,
    affine,
    expanded,
    linear,
    rewrite,
    stores,
    stride,
    walk,
    written,
)
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.reshape import SHORT, by_pieces, by_rows, by_selection, merged
from dopatorch.engine.fused.simplify import simplified

SCATTERED_DEPTH = 12  # a deeper value is quicker to compute beforehand, in vectors
LONG_ROW = 64  # elements, from which arithmetic sets the pace


def optimise(body: list[Statement]) -> list[Statement]:
    body = _inlined(by_pieces(_inlined(body)))
    loops = None
    while loops != (loops := sum(len(store.axes + store.reduced) for store in stores(body))):
        body = _inlined(by_rows(body))
    return _inlined(merged(by_selection(body)))


def _inlined(body: list[Statement]) -> list[Statement]:
    count = None
    while count != (count := len(stores(body))):  # a constant may make the next value constant
        body = pruned(expanded(body, lambda store: [store.changed(simplified)]))
        readers: dict[Buffer, set[Statement]] = defaultdict(set)
        for statement in walk(body):
            for load in statement.loads:
                readers[load.data].add(statement)
        _inline(body, readers, Counter(store.buffer for store in stores(body)))
    return body


def pruned(body: list[Statement]) -> list[Statement]:
    needed = _needed(body)
    return _without_empty_loops(expanded(body, lambda store: [store] if store.buffer in needed else []))


def _without_empty_loops(body: list[Statement]) -> list[Statement]:
    body = [replace(x, body=_without_empty_loops(x.body)) if isinstance(x, Block) else x for x in body]
    return [x for x in body if isinstance(x, Store) or x.body or not x.repeats]


def _needed(body: list[Statement]) -> set[Buffer]:
    """The buffers that outlive the kernel, and those that they are computed from."""
    sources: dict[Buffer | None, set[Buffer]] = defaultdict(set)
    for statement in walk(body):
        is_check = isinstance(statement, Block) and not statement.repeats
        for owner in [None] if is_check else written([statement]):
            sources[owner] |= {load.data for load in statement.loads}
    needed = sources[None] | {buffer for buffer in written(body) if buffer.kind != "temporary"}
    frontier = needed
    while frontier := {source for buffer in frontier for source in sources[buffer]} - needed:
        needed |= frontier
    return needed


def _inline(body: list[Statement], readers: dict[Buffer, set[Statement]], writers: Counter) -> None:
    """Goes backwards, so that a value's readers have merged by the time that it is considered."""
    for place in reversed(range(len(body))):
        definition = body[place]
        if isinstance(definition, Block):
            _inline(definition.body, readers, writers)
        elif definition.inlines and definition.buffer.kind == "temporary" and writers[definition.buffer] == 1:
            users = readers[definition.buffer]
            if (plan := _substitutions(definition, users, body[place + 1 :])) is None:
                continue
            for user, replacements in plan.items():
                user.target, user.value = (
                    rewrite(user.target, replacements),
                    rewrite(user.value, replacements),
                )
            for load in definition.loads:
                readers[load.data] = readers[load.data] - {definition} | users
            del body[place]


def _substitutions(
    definition: Store, users: set[Statement], later: list[Statement]
) -> dict[Store, dict[Node, Node]] | None:
    """What each reader of a temporary would compute in place of reading it, if that is safe and pays."""
    cheap = _is_cheap(definition.value, len(definition.axes))
    if definition.reduction or not (cheap or (definition.axes and len(users) == 1)):
        return None
    sources, plan = {load.data for load in definition.loads}, {}
    for user in later:
        if isinstance(user, Store) and user in users:
            loads = [load for load in user.loads if load.data == definition.buffer]
            repeated = len(loads) * user.work > definition.work
            deepest = SCATTERED_DEPTH if _scatters(user) and not cheap else MAX_DEPTH
            if (repeated and not cheap) or user.value.depth + definition.value.depth > deepest:
                return None
            places = {load: _solve(definition, load) for load in loads}
            if None in places.values():
                return None
            plan[user] = {load: rewrite(definition.value, at or {}) for load, at in places.items()}
            if any(_overwrites(user, value) for value in plan[user].values()):
                return None
        if len(plan) == len(users):
            return plan
        if not sources.isdisjoint(written([user])):
            return None
    return None


def _scatters(store: Store) -> bool:
    """Whether data picks the place of each of many elements, which must then be stored one by one."""
    return store.work > 4 * SHORT and {stride(store.address, along) for along in store.axes} == {None}


def _is_cheap(node: Node, loops: int) -> bool:
    """A constant, a loop variable or a read, perhaps converted. A looked-up index must serve a whole row."""
    if not node.loads and not node.axes:
        return True
    if node.op == "check":
        return len(node.axes) < loops and _is_cheap(node.args[0], loops)
    return node.op in ("const", "axis", "affine", "load", "cast") and all(
        _is_cheap(x, loops) for x in node.args
    )


def _solve(definition: Store, load: Node) -> dict[Node, Node] | None:
    """The point of the definition's loops that stores the element which `load` reads."""
    strides, start = linear(definition.address)
    if load.dtype != definition.target.dtype or start or set(strides) != set(definition.axes):
        return None
    if any(inner.data == load.data for inner in load.args[0].loads):  # x[x] would leave a read behind
        return None
    terms, offset = linear(load.args[0])
    point = {}
    for along, step in sorted(strides.items(), key=lambda item: -item[1]):
        mine = {atom: factor // step for atom, factor in terms.items() if factor % step == 0}
        first, offset = divmod(offset, step)
        if any(atom.op not in ("axis", "check") or factor < 0 for atom, factor in mine.items()):
            return None
        if first + sum(factor * (atom.size - 1) for atom, factor in mine.items()) >= along.size:
            return None
        point[along] = affine(mine.items(), first)
        terms = {atom: factor for atom, factor in terms.items() if atom not in mine}
    return None if terms or offset else point


def _overwrites(user: Store, value: Node) -> bool:
    """Whether `user` might store to an element before `value` has read it."""
    if not user.axes:
        return False
    once_each = all(stride(user.address, along) for along in user.axes)
    own = (load for load in value.loads if load.data == user.buffer)
    return any(
        not (once_each and load is user.target or _reads_a_row_like_its_own(user, load)) for load in own
    )


def _reads_a_row_like_its_own(user: Store, load: Node) -> bool:
    """Whether both go along whole rows in step. These are then one row, or have nothing in common."""
    if len(user.axes) != 1 or user.reduction or load.dtype != user.target.dtype:
        return False
    (along,) = user.axes
    if any(stride(address, along) != 1 for address in (user.address, load.args[0])):
        return False
    terms, offset = linear(affine([(user.address, 1), (load.args[0], -1)]))
    return all(distance % along.size == 0 for distance in (offset, *terms.values()))


def with_multiply_adds(body: list[Statement]) -> list[Statement]:
    """x += a·b along a long row rounds once, as each term of a sum of products does."""

    def contracted(store: Store) -> Store:
        is_long = any(x.size >= LONG_ROW and stride(store.address, x) == 1 for x in store.axes)
        if not is_long or store.reduction or store.value.op != "add":
            return store
        old, change = store.value.args
        if old is not store.target or change.op != "mul" or not old.dtype.is_floating_point:
            return store
        return replace(store, value=Node("fma", old.dtype, [*change.args, old]))

    return expanded(body, lambda store: [contracted(store)])


def carry_constants(first: list[Statement], later: list[list[Statement]]) -> None:
    """Where `first` fills a buffer with a constant that nothing changes, `later` need not read it.

    One-hot features are such: the activity that an agent holds from step to step is always 1.
    """
    others = [store for body in later for store in stores(body)]
    everywhere = stores(first) + others
    constants = {
        fill.buffer: fill.value
        for fill in first
        if isinstance(fill, Store) and fill.value.op == "const" and not fill.reduction
        if not fill.address.loads and fill.work * SIZES[fill.value.dtype] == fill.buffer.size
        if all(
            each.value is fill.value and not each.reduction
            for each in everywhere
            if each.buffer == fill.buffer
        )
    }
    for store in others:
        known = {x: value for x in store.loads if (value := constants.get(x.data)) and value.dtype == x.dtype}
        unchecked = {load: value for load, value in known.items() if not load.args[0].loads}
        store.value = simplified(rewrite(store.value, unchecked))
