"""Writes one thread's statements as LLVM. What differs from the CPU's is here."""

from typing import cast

import torch

from dopatorch.engine.fused.emit import Emitter
from dopatorch.engine.fused.instructions import Value, literal
from dopatorch.engine.fused.ir import SIZES, Node, Store
from dopatorch.engine.fused.vectorise import TILE
from dopatorch.engine.gpu.layout import WARP
from dopatorch.engine.gpu.teams import Share, partial

GLOBAL = "ptr addrspace(1)"
LIBDEVICE = "__nv_"
"""Before the name of a function of C's maths library, this makes the name of NVIDIA's."""
DECLARATIONS = """
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.shfl.sync.idx.i32(i32, i32, i32, i32)
declare i32 @llvm.nvvm.vote.ballot.sync(i32, i1)
attributes #0 = { nounwind willreturn memory(none) }
!0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}
!1 = distinct !{!1, !{!"llvm.licm.disable"}}
"""
UNROLL = ", !llvm.loop !0"
HOIST_NOTHING = ", !llvm.loop !1"  # LLVM takes registers to be endless. The driver's compiler knows better.


class ThreadEmitter(Emitter):
    """A block is one warp. `%status` gets the first error, and `arguments` are the kernel's integers."""

    def __init__(self, team: int, arguments: dict[str, str]) -> None:
        super().__init__({})
        self.team = team
        self.arguments = arguments
        thread = self.special("tid")
        self.thread = self.operate("and", torch.int64, [thread, literal(WARP - 1)])  # LLVM learns its range
        first = self.cast(self.operate("and", torch.int64, [self.thread, literal(-team)]), torch.int32)
        everyone = literal(-1 if team == WARP else 2**team - 1, torch.int32)
        self.members = self.operate("shl", torch.int32, [everyone, first])

    def special(self, register: str) -> Value:
        value = self.emit(f"call i32 @llvm.nvvm.read.ptx.sreg.{register}.x()", torch.int32)
        return self.emit(f"zext {value} to i64")

    def compute(self, node: Node) -> Value:
        match node.op:
            case "argument":
                return Value(self.arguments[node.data], torch.int64)
            case "member":
                return self.operate("and", torch.int64, [self.thread, literal(self.team - 1)])
            case "slot":
                thread = self.total([(self.special("ctaid"), WARP), (self.thread, 1)], 0)
                return self.operate("div", torch.int64, [thread, literal(self.team)])
            case "census":
                flag = self.value(node.args[0])
                flags = self.emit(f"call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, {flag})", torch.int32)
                return self.cast(self.call("llvm.ctpop.i32", [flags], torch.int32, 1), torch.int64)
            case "shuffle":
                value, member = self.together(node.args)
                return self.from_member(value, self.cast(member, torch.int32))
            case "if" | "rarely":
                self.shuffle_ahead(node.args[1])
                needed, usual = self.together(node.args[::2])
                return self.unless(needed, lambda: self.value(node.args[1]), usual)
            case "div" if not node.dtype.is_floating_point and node.args[1].op != "const":
                # A thread goes on after a division by zero has been reported.
                top, bottom = self.together(node.args)
                is_zero = self.operate("eq", torch.bool, [bottom, literal(0, node.dtype)])
                bottom = self.operate("select", node.dtype, [is_zero, literal(1, node.dtype), bottom])
                return self.operate("div", node.dtype, [top, bottom])
        return super().compute(node)

    def shuffle_ahead(self, root: Node) -> None:
        """Before a branch that only some members take."""
        seen = set()

        def visit(node: Node) -> None:
            if node.op == "shuffle":
                self.value(node)
            elif node not in seen and node not in self.known:
                seen.add(node)
                for arg in node.args:
                    visit(arg)

        visit(root)

    def from_member(self, value: Value, member: Value) -> Value:
        dtype = value.dtype
        if dtype.is_floating_point:
            bits = self.operate("bitcast", torch.int32 if dtype == torch.float else torch.int64, [value])
            return self.operate("bitcast", dtype, [self.from_member(bits, member)])
        if SIZES[dtype] == 8:
            pair = self.emit(f"bitcast {value} to <2 x i32>", torch.int32, 2)
            halves = [self.from_member(self.lane(pair, k), member) for k in (0, 1)]
            return self.emit(f"bitcast {self.pack(halves)} to i64")
        word = self.frozen(self.cast(value, torch.int32))  # only the owner's need be defined
        segment = (WARP - self.team) << 8 | WARP - 1  # PTX's way of saying that `member` is within the team
        call = f"call i32 @llvm.nvvm.shfl.sync.idx.i32({self.members}, {word}, {member}, i32 {segment})"
        return self.cast(self.emit(call, torch.int32), dtype)

    def fail(self, status: int, index: Value) -> None:
        """The thread must go on, for its team and its warp would wait for it."""
        self.emit(f"cmpxchg {GLOBAL} %status, i64 0, i64 {status} monotonic monotonic")
        self.write(index, literal(0))

    def libm(self, name: str, args: list[Value]) -> Value:
        result = super().libm(LIBDEVICE + name, args)
        self.lines[-1] += " noinline"  # a copy at each call would cost registers and minutes of compiling
        return result

    def barrier(self) -> None:
        """A select is cheap here."""

    def forget(self) -> None:
        """There are no vectors to keep."""

    def store(self, store: Store) -> None:
        share = cast(Share, store)
        self.loop_hint = UNROLL if share.unrolls else ""
        tile = _tile(share)
        points = [{tile: literal(k)} for k in range(tile.size)] if tile else [{}]

        def body() -> None:
            values = self.reduce(share, points) if share.reduction else [self.value(share.value)]
            for point, value in zip(points, values):
                self.move_to(point)
                self.finish(share, value)

        self.nest([x for x in share.axes if x is not tile], None, 1, body)
        self.loop_hint = HOIST_NOTHING

    def finish(self, store: Share, value: Value) -> None:
        if store.pooled is not None:
            self.known = {partial(value.dtype): value}
            value = self.value(store.pooled)
        if store.writes is None:
            self.access(store.target, value)
            return
        self.shuffle_ahead(store.address)
        writes = self.value(store.writes)
        known = dict(self.known)
        with self.block(lambda: writes, False):
            self.access(store.target, value)
        self.known = known


def _tile(store: Share) -> Node | None:
    """A short axis whose sums go side by side, so that what they have in common is fetched once."""
    if not store.reduction:
        return None
    return next((x for x in store.axes[::-1] if x.size <= TILE), None)
