"""Cuts a huge product into panels of columns, whose share of a factor is copied to stay in the cache."""

from dataclasses import replace

from dopatorch.engine.fused.blocking import block_width
from dopatorch.engine.fused.ir import SIZES, Block, Node, Statement, Store, axis, packed, rebuilt
from dopatorch.engine.fused.recording import Buffer
from dopatorch.engine.fused.reshape import recut
from dopatorch.engine.fused.schedule import variable
from dopatorch.engine.fused.vectorise import HUGE


def in_panels(store: Store) -> list[Statement]:
    """Returns statements that together do the work of this store. It changes no bit."""
    columns = store.vector
    if store.work < HUGE or store.reduction != "add" or store.value.op != "mul":
        return [store]
    if columns is None or columns not in store.axes:
        return [store]
    width = block_width(store)
    along = [x for x in store.value.args if columns in x.axes]
    if columns.size < 2 * width or len(along) != 1 or along[0].axes >= {*store.axes} or store.reads_itself:
        return [store]
    count, left = divmod(columns.size, width)
    rest = []
    if left:  # it joins the last panel, so as to fill a vector
        count -= 1
        last = axis(width + left)
        rest = [replace(recut(store, columns, [(last, 1)], count * width), vector=last)]
    number = variable("panel")
    column = axis(width)
    panel = replace(recut(store, columns, [(number, width), (column, 1)]), vector=column)
    factor = next(x for x in panel.value.args if column in x.axes)
    axes = (*(x for x in panel.axes + panel.reduced if x in factor.axes and x is not column), column)
    copy = Store(number, factor, axes, vector=column)
    size = copy.work * SIZES[factor.dtype]
    copy.target = Node("load", factor.dtype, [packed(axes)], Buffer("temporary", f"#panel of {size}", size))
    panel.value = rebuilt(panel.value, [copy.target if x is factor else x for x in panel.value.args])
    loop = Block(number < count, [copy, panel, Store(number, number + 1)], repeats=True)
    return [Store(number, number.like(0)), loop, *rest]
