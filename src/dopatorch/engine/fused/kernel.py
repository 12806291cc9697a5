"""Assembles a program's three functions into one LLVM module.

Its entry point is `run(buffers, learners, count)`. It advances each of the listed learners until that one
has stopped or spent its budget of steps, or a tape is full. It returns 0, or says what went wrong.
"""

import math

import torch

from dopatorch.engine.fused.emit import Emitter
from dopatorch.engine.fused.ir import SIZES, Block, Node, Statement, Store, affine, walk, written
from dopatorch.engine.fused.lower import dense, element, lower, store
from dopatorch.engine.fused.optimise import optimise
from dopatorch.engine.fused.recording import Buffer, Recording, View
from dopatorch.engine.program import Phase

OUT_OF_MEMORY = -1
TAPE_BYTES = 1 << 21
SMALL = 256  # bytes. State this small is copied to the stack, where LLVM can keep it in registers.
STACK = 1 << 17  # bytes of temporaries on the stack; the rest go on the heap
BUDGET = Buffer("learner", "#budget", 8)


def tape_rows(row: dict[str, View]) -> int:
    return max(1, TAPE_BYTES // max(1, sum(math.prod(x.shape) * SIZES[x.dtype] for x in row.values())))


def tape(function: str, column: str | None, size: int = 8) -> Buffer:
    """A column of a function's rows or, without one, their number."""
    return Buffer("tape", function if column is None else f"{function}.{column}", size)


def taped(watching: bool) -> tuple[str, ...]:
    return ("end_episode", "step") if watching else ("end_episode",)


def arguments(recording: Recording, watching: bool) -> list[Buffer]:
    """The buffers that the kernel is given, in order."""
    buffers = [BUDGET, *recording.buffers]
    for function in taped(watching):
        row = recording.functions[function].row
        buffers += [tape(function, None), *(tape(function, column, TAPE_BYTES) for column in row)]
    return buffers


def _scalar(buffer: Buffer) -> Node:
    return element(View(buffer, torch.int64, (), ()))


def _append(function: str, row: dict[str, View]) -> list[Statement]:
    count, stores = _scalar(tape(function, None)), list[Statement]()
    for column, view in row.items():
        copy = store(dense(tape(function, column, TAPE_BYTES), view), lambda i: element(view, i))  # noqa: B023
        address = affine([(copy.address, 1), (count, math.prod(view.shape))])
        stores.append(Store(Node("load", view.dtype, [address], copy.buffer), copy.value, copy.axes))
    return [*stores, Store(count, count + 1)]


def _schedule(recording: Recording, watching: bool) -> list[Statement]:
    bodies = {name: lower(each.body, recording.lines) for name, each in recording.functions.items()}
    phase, budget, room = element(recording.phase), _scalar(BUDGET), {}
    for name in taped(watching):
        bodies[name] += _append(name, recording.functions[name].row)
        room[name] = _scalar(tape(name, None)) < tape_rows(recording.functions[name].row)
    may_step = (budget > 0) & room["step"] if watching else budget > 0
    episode: list[Statement] = [
        Block(phase.equals(Phase.BEGIN), bodies["begin_episode"]),
        Block(
            phase.equals(Phase.STEP) & may_step, [*bodies["step"], Store(budget, budget - 1)], repeats=True
        ),
        Block(phase.equals(Phase.END), bodies["end_episode"]),
    ]
    return optimise([Block((phase < Phase.STOPPED) & may_step & room["end_episode"], episode, repeats=True)])


def source(recording: Recording, watching: bool) -> str:
    """The kernel's LLVM text. It holds numbers and generated names, and nothing that a user wrote."""
    body = _schedule(recording, watching)
    changed = written(body)
    used = changed | {load.data for statement in walk(body) for load in statement.loads}
    given = {buffer: k for k, buffer in enumerate(arguments(recording, watching)) if buffer in used}
    temporaries = sorted((each for each in used if each.kind == "temporary"), key=lambda x: (x.size, x.name))
    code, heap, stacked = Emitter({buffer: f"%given{k}" for buffer, k in given.items()}), list[Buffer](), 0
    for buffer in temporaries:
        if (stacked := stacked + buffer.size) <= STACK:
            code.pointers[buffer] = code.allocate(f"[{buffer.size} x i8]")
        else:
            code.pointers[buffer] = f"%heap{len(heap)}"
            heap.append(buffer)

    copy = "call void @llvm.memcpy.p0.p0.i64(ptr {}, ptr {}, i64 {}, i1 0)".format
    small = {each: code.pointers[each] for each in given if each.kind != "shared" and each.size <= SMALL}
    for buffer, home in small.items():
        code.pointers[buffer] = code.allocate(f"[{buffer.size} x i8]")
        code.lines.append(copy(code.pointers[buffer], home, buffer.size))
    code.statements(body)
    code.lines += [
        copy(home, code.pointers[each], each.size) for each, home in small.items() if each in changed
    ]

    names = [*(f"%given{k}" for k in given.values()), *(f"%heap{k}" for k in range(len(heap)))]
    return "\n".join(
        [
            *code.declarations,
            f"define internal i64 @learner({', '.join(f'ptr noalias {name}' for name in names)}) #1 {{",
            *code.allocations,
            *code.lines,
            "ret i64 0\n}",
            _entry_point(given, heap, names),
        ]
    )


def _entry_point(given: dict[Buffer, int], heap: list[Buffer], names: list[str]) -> str:
    locate, start = [], 0
    for buffer, k in given.items():
        each = buffer.size if buffer.kind == "learner" else 0
        locate += [
            f"%slot{k} = getelementptr ptr, ptr %buffers, i64 {k}",
            f"%base{k} = load ptr, ptr %slot{k}",
            f"%given{k} = getelementptr [{each} x i8], ptr %base{k}, i64 %id",
        ]
    for k, buffer in enumerate(heap):
        locate.append(f"%heap{k} = getelementptr i8, ptr %heap, i64 {start}")
        start += -(-buffer.size // 64) * 64
    newline = "\n"
    return f"""
define i64 @run(ptr %buffers, ptr %learners, i64 %count) {{
entry:
  %heap = call ptr @malloc(i64 {start + 1})
  %failed = icmp eq ptr %heap, null
  br i1 %failed, label %done, label %next
next:
  %k = phi i64 [0, %entry], [%following, %next]
  %place = getelementptr i64, ptr %learners, i64 %k
  %id = load i64, ptr %place
  {newline.join(locate)}
  %status = call i64 @learner({", ".join(f"ptr {name}" for name in names)})
  %following = add i64 %k, 1
  %more = icmp slt i64 %following, %count
  %fine = icmp eq i64 %status, 0
  %continue = and i1 %more, %fine
  br i1 %continue, label %next, label %done
done:
  %result = phi i64 [{OUT_OF_MEMORY}, %entry], [%status, %next]
  call void @free(ptr %heap)
  ret i64 %result
}}
declare ptr @malloc(i64)
declare void @free(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
attributes #0 = {{ nounwind willreturn memory(none) nobuiltin }}
attributes #1 = {{ noinline nounwind "no-builtins" }}
"""
