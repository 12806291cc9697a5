"""Assembles a kernel as one LLVM module.

Its entry point is `run(buffers, learners, count)`, which runs the schedule for each of the listed learners.
It returns 0, or says what went wrong.
"""

from typing import Literal

from dopatorch.engine.fused.aligning import with_aligned_matrices
from dopatorch.engine.fused.emit import Emitter
from dopatorch.engine.fused.epilogues import with_epilogues
from dopatorch.engine.fused.ir import expanded, walk, written
from dopatorch.engine.fused.library import CALLBACK
from dopatorch.engine.fused.panels import in_panels
from dopatorch.engine.fused.queueing import QUEUE, many_learners
from dopatorch.engine.fused.recording import Buffer, Recording
from dopatorch.engine.fused.schedule import BUDGET, SMALL, footprint, one_learner, tape, taped
from dopatorch.engine.fused.strips import in_strips
from dopatorch.engine.fused.unison import Sharing

Kind = Literal["plain", "watching", "lanes"]
"""A plain kernel does not even compute what only a watched learner records."""

OUT_OF_MEMORY = -1
STACK = 1 << 17  # bytes of temporaries on the stack; the rest go on the heap


def arguments(recording: Recording, kind: Kind) -> list[str]:
    """The names of the buffers that the kernel is given, in order."""
    buffers = [QUEUE, BUDGET, *recording.buffers]
    if recording.errands:
        buffers.append(CALLBACK)
    for function in taped(kind == "watching"):
        buffers += [tape(function, column) for column in (None, *recording.functions[function].row)]
    return [buffer.name for buffer in buffers]


def _on_stack(code: Emitter, buffer: Buffer) -> str:
    return code.buffer(buffer.size, footprint(min(buffer.size, SMALL)))


def source(recording: Recording, kind: Kind, lanes: int = 1, sharing: Sharing = Sharing.FOLLOWERS) -> str:
    """The kernel's LLVM text. It holds numbers and generated names, and nothing that a user wrote."""
    if kind == "lanes":
        body = many_learners(recording, lanes, sharing)
    else:
        body = one_learner(recording, kind == "watching")
    body = with_epilogues(with_aligned_matrices(body))
    body = in_strips(expanded(body, in_panels))
    changed = written(body)
    used = changed | {load.data for statement in walk(body) for load in statement.loads}
    external = {buffer.name: buffer for buffer in used if buffer.kind not in ("temporary", "pinned")}
    given = {external[name]: k for k, name in enumerate(arguments(recording, kind)) if name in external}
    temporaries = sorted(used - {*external.values()}, key=lambda x: (x.size, x.name))
    code, heap, stacked = Emitter({buffer: f"%given{k}" for buffer, k in given.items()}), list[Buffer](), 0
    for buffer in temporaries:
        if (stacked := stacked + buffer.size) <= STACK:
            code.pointers[buffer] = _on_stack(code, buffer)
        else:
            code.pointers[buffer] = f"%heap{len(heap)}"
            heap.append(buffer)

    copy = "call void @llvm.memcpy.p0.p0.i64(ptr {}, ptr {}, i64 {}, i1 0)".format
    small = {each: code.pointers[each] for each in given if each.kind != "shared" and each.size <= SMALL}
    for buffer, home in small.items():
        code.pointers[buffer] = _on_stack(code, buffer)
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
        locate.append(f"%heap{k} = getelementptr i8, ptr %aligned, i64 {start}")
        start += -(-buffer.size // 64) * 64
    newline = "\n"
    return f"""
define i64 @run(ptr %buffers, ptr %learners, i64 %count) {{
entry:
  %heap = call ptr @malloc(i64 {start + 64})
  %beyond = getelementptr i8, ptr %heap, i64 63
  %aligned = call ptr @llvm.ptrmask.p0.i64(ptr %beyond, i64 -64)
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
@page = global i8 0  ; the linker needs the rest of it, for the addresses of library functions
declare ptr @malloc(i64)
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)
declare void @free(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
attributes #0 = {{ nounwind willreturn memory(none) nobuiltin }}
; Branches are predicted better than a jump through a table.
attributes #1 = {{ noinline nounwind "no-builtins" "no-jump-tables"="true" }}
"""
