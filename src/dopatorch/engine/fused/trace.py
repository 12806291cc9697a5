"""Runs a program for one learner and records the ATen operators that it applies."""

import math
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from dopatorch.core.copying import storage
from dopatorch.core.loops import Body
from dopatorch.core.masking import with_indices
from dopatorch.core.operators import OperatorMode, depends_on_values, named_arguments, targets_of, written_by
from dopatorch.core.part import learner_tensors, shared_tensors
from dopatorch.engine.fused.decompositions import decomposition
from dopatorch.engine.fused.ir import SIZES
from dopatorch.engine.fused.library import LIBRARY, Errand, Operand, is_heavy
from dopatorch.engine.fused.lower import is_lowered
from dopatorch.engine.fused.masks import Masks
from dopatorch.engine.fused.primitives import ERRORS, require
from dopatorch.engine.fused.recording import Buffer, Call, Function, Loop, Recording, View
from dopatorch.engine.fused.rewritten import traceable
from dopatorch.engine.program import FUNCTIONS, Program
from dopatorch.engine.verdicts import NeedsPython
from dopatorch.engine.watch import loops_go_to, source_line

MAX_OPERATORS = 20_000  # compiling more would take minutes
COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
Guard = Callable[[Body | None], AbstractContextManager]
"""Stands round a pass of a loop, given its body, and round each of the program's functions, given None."""


class Escapes(TorchFunctionMode):
    """Catches the ways out of a tensor that involve no operator."""

    NAMES = frozenset(
        {"tolist", "numpy", "__array__", "__dlpack__", "data_ptr", "__repr__", "__format__"}
        | {"apply_", "map_", "map2_", "storage", "__reduce_ex__", "__deepcopy__"}
    )

    def __init__(self) -> None:
        super().__init__()
        self.masks = Masks()

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        name = getattr(func, "__name__", "")
        from_list = name in ("tensor", "as_tensor", "asarray", "new_tensor") and any(
            isinstance(leaf, Tensor)
            for arg in args
            if isinstance(arg, list | tuple)
            for leaf in tree_leaves(arg)
        )
        if name in self.NAMES or from_list:
            raise NeedsPython(f"{source_line()} takes a tensor's value into Python")
        if name == "__set__" and func.__self__.__name__ == "data":
            raise NeedsPython(f"{source_line()} assigns to .data; use copy_()")
        caller = sys._getframe(1).f_globals.get("__name__", "")
        try:
            return self.masks.apply(traceable(func, caller), args, kwargs or {})
        except RuntimeError as error:
            if str(error).startswith("vmap: It looks like"):  # which is how it refuses .item() and `if`
                raise NeedsPython(f"{source_line()} takes a tensor's value into Python") from None
            raise


def _unfused_type(given: Iterable) -> torch.dtype | str | None:
    """A type among these tensors and types that kernels do not compute with."""
    for x in given:
        if isinstance(x, Tensor) and x.is_neg():
            return "a negated view"
        if isinstance(dtype := x.dtype if isinstance(x, Tensor) else x, torch.dtype) and dtype not in SIZES:
            return dtype
        if isinstance(x, list | tuple) and (found := _unfused_type(x)):
            return found
    return None


class Tracer(OperatorMode):
    def __init__(self, program: Program, guard: Guard, heaviest: float) -> None:
        super().__init__()
        self.heaviest = heaviest
        self.guard = guard
        own, common = learner_tensors(program), shared_tensors(program)
        self.buffers = {storage(x): Buffer("learner", name, x.nbytes) for name, x in own.items()}
        self.buffers |= {storage(x): Buffer("shared", name, x.nbytes) for name, x in common.items()}
        phase = View(self.buffers[storage(program.phase)], torch.int64, (1,), (1,))
        self.recording = Recording(list(self.buffers.values()), phase)
        self.body: list[Call | Loop] = []
        self.arrays: set[Buffer] = set()
        """The literals that in PyTorch would share their memory with a NumPy array."""
        self.asserted: dict[int, Tensor] = {}
        """By storage, the results of torch's own checks, which are true unless the kernel has raised."""
        self.decomposing: list[OpOverload] = []
        self.open_loops = 0
        self.alive: list[Tensor] = []  # so that no storage is freed and its address used again

    def obstruct(self, reason: str) -> None:
        """Tracing goes on, since the eager engine too must know whether learners can run together."""
        self.recording.obstacles.append(reason)

    def view(self, tensor: Tensor) -> View:
        if tensor.layout != torch.strided or tensor._is_zerotensor():
            raise NeedsPython(f"{source_line()} uses a kind of tensor that is not fused")
        if (buffer := self.buffers.get(storage(tensor))) is None:
            raise NeedsPython(
                f"{source_line()} uses a tensor that was not registered with state(), weights() or shared()"
            )
        self.recording.sizes.update(tensor.shape)
        return View(buffer, tensor.dtype, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def temporary(self, tensor: Tensor) -> View:
        self.buffers[storage(tensor)] = Buffer(
            "temporary", str(len(self.alive)), tensor.untyped_storage().nbytes()
        )
        self.alive.append(tensor)
        return self.view(tensor)

    def viewed(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.viewed(each) for each in value]
        return self.view(value) if isinstance(value, Tensor) else value

    def require_own(self, op: OpOverload, arguments: dict[str, Any]) -> None:
        """Before the write, which would leave its mark on every copy of the program."""
        for view in written_by(op, arguments):
            if view.buffer.kind == "shared":
                raise NeedsPython(f"{source_line()} writes to the shared tensor {view.buffer.name}")
            if view.buffer in self.arrays:
                raise NeedsPython(f"{source_line()} writes to a NumPy array through a tensor")

    def fusable(self, view: View) -> View:
        if view.dtype not in SIZES:
            self.obstruct(f"{source_line()} uses {view.dtype}, which is not fused")
        return view

    def leave_to_torch(self, reason: str, op: OpOverload, args: tuple, kwargs: dict) -> Any:
        """Apply the operator, and record it as an errand."""
        views: list[View] = []

        def operand(x: Tensor, view: Callable[[Tensor], View] = self.view) -> Operand:
            views.append(view(x))
            return Operand(len(views) - 1, x.is_conj(), x.is_neg())

        errand = Errand(op, tree_map_only(Tensor, operand, args), tree_map_only(Tensor, operand, kwargs), [])
        result = op(*args, **kwargs)
        made = [x for x in tree_leaves(result) if isinstance(x, Tensor)]
        written = [*map(self.view, targets_of(op, args, kwargs))]
        if any(not isinstance(x, Tensor | None) for x in tree_leaves(result)):
            self.obstruct(reason)  # the trace would keep a number that may change
        if not written and any(storage(x) in self.buffers for x in made):
            self.obstruct(reason)  # it returns a view, and does not say so
        elif not written:
            errand.results = [operand(x, self.temporary) for x in made]
            written = [views[x.number] for x in errand.results]
        elif any(storage(x) not in self.buffers for x in made):
            self.obstruct(reason)
            for x in made:
                self.temporary(x)
        if not made and not written:  # a check, which stands in for a write so that it is kept
            written = [self.recording.phase]
        self.recording.errands.append(reason)
        for k, out in enumerate(x for x in written if 0 not in x.shape):
            self.record(
                LIBRARY, {"views": [], "errand": None} if k else {"views": views, "errand": errand}, out
            )
        return result

    def record(self, op: OpOverload, arguments: dict[str, Any], out: View) -> None:
        if len(self.recording.lines) == MAX_OPERATORS:
            self.obstruct(f"it has over {MAX_OPERATORS} operators; repeat() keeps a loop from being unrolled")
        if op.overloadpacket is require:
            self.recording.errors[len(self.recording.lines)] = (
                ERRORS[arguments["error"]],
                arguments["message"],
            )
        self.body.append(Call(op, arguments, out, len(self.recording.lines)))
        self.recording.lines.append(source_line())

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        if name == "lift_fresh":  # a literal, from torch.tensor(...)
            literal = args[0].clone(memory_format=torch.contiguous_format)
            self.record(op, {"values": literal.reshape(-1).tolist()}, self.fusable(self.temporary(literal)))
            if not args[0].untyped_storage().resizable():
                self.arrays.add(self.buffers[storage(literal)])
            return literal
        if name == "_is_all_true":  # how torch.distributions validates
            with self:
                passed = require(args[0], "ValueError", "an argument is outside the range that torch allows")
            self.asserted[storage(passed)] = passed
            return passed
        if name == "_local_scalar_dense" and storage(args[0]) in self.asserted:
            return True
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE):
            with self:  # met only within decompositions. `reshape` and `to` may be views or copies.
                return op._op_dk(COMPOSITE, *args, **kwargs)
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise NeedsPython(f"{source_line()} uses torch's own random numbers, not a Stream")
        if depends_on_values(op, args):
            raise NeedsPython(f"{source_line()} branches on a tensor's value, or takes a shape from it")
        if name in ("set_", "resize_", "resize_as_"):
            raise NeedsPython(f"{source_line()} gives a tensor other memory")
        arguments = {key: self.viewed(x) for key, x in named_arguments(op, args, kwargs).items()}
        if op.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in op.tags:
            self.viewed(result := op(*args, **kwargs))
            return result
        if op._schema.is_mutable:
            self.require_own(op, arguments)
        if kind := _unfused_type([*args, *kwargs.values()]):
            return self.leave_to_torch(f"{source_line()} uses {kind}, which is not fused", op, args, kwargs)
        if is_heavy(op, args, self.heaviest):
            return self.leave_to_torch(
                f"{source_line()} has a large product, which BLAS spreads over the idle cores",
                op,
                args,
                kwargs,
            )
        circular = op.namespace == "prims" and op in self.decomposing
        if not circular and (simpler := decomposition(op, is_lowered(op))) is not None:
            self.decomposing.append(op)
            with self:
                result = simpler(*args, **kwargs)
            self.decomposing.pop()
            if result is not NotImplemented:
                return result
        if not is_lowered(op):
            reason = f"{source_line()} uses the operator {op}, which is not fused"
            return self.leave_to_torch(reason, op, args, kwargs)
        # A loop's pass is traced even if the learner would not make it. The kernel checks the real indices.
        result = op(*(with_indices(Tensor.clamp, op, args) if self.open_loops else args), **kwargs)
        for out in (each for each in tree_leaves(result) if isinstance(each, Tensor)):
            place = self.view(out) if op._schema.is_mutable else self.temporary(out)
            self.record(op, arguments, self.fusable(place))
        return result

    def loop(self, times: Tensor, body: Body, limit: int | None) -> None:
        outer, passes = self.body, []
        count, index = times.to(torch.int64, copy=True), torch.zeros_like(times, dtype=torch.int64)
        self.open_loops += 1
        for _ in range(2):  # two passes differ if the body carries a value in a Python name
            self.body, sites, temporaries = [], len(self.recording.lines), len(self.alive)
            with self.guard(body):
                body(index.clone())
            passes.append(self.body)
            if len(passes) == 1:
                retired = self.alive[temporaries:]
                for tensor in retired:
                    del self.buffers[storage(tensor)]
                del self.alive[temporaries:], self.recording.lines[sites:]
        self.open_loops -= 1
        if passes[0] != passes[1]:
            raise NeedsPython(f"the loop at {source_line()} carries values outside tensors")
        self.body = outer
        outer.append(Loop(self.view(count), self.view(index), passes[1]))


@torch.no_grad()
def trace(learner: Program, guard: Guard = nullcontext, heaviest: float = math.inf) -> Recording:
    """Record one call of each of the functions of a population of one, which this changes.

    A product of over `heaviest` multiplications is left to torch.
    """
    tracer = Tracer(learner, guard, heaviest)
    for name in FUNCTIONS:
        tracer.body = []
        with guard(None), tracer, Escapes() as escapes, loops_go_to(tracer.loop):
            row = getattr(learner, name)() or {}
            escapes.masks.require_whole(row)
        views = {column: tracer.fusable(tracer.view(x)) for column, x in row.items()}
        tracer.recording.functions[name] = Function(tracer.body, views)
    return tracer.recording
