"""Kernels for other processors give the bits of this one's.

The tests for ARM need Debian's `qemu-user-static`, `gcc-aarch64-linux-gnu` and `libc6-dev-arm64-cross`.
"""

import ctypes
import itertools
import shutil
import subprocess
import sys

import llvmlite.binding as llvm
import pytest
import torch
from harness import EXPERIMENTS, small_run
from support import assert_same_state

from dopatorch.core.population import reseed, select
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused import blocking, kernel, lanes, native
from dopatorch.engine.fused.runner import Fused
from dopatorch.engine.fused.workers import tape_for
from dopatorch.training.history import History

LANES = 16
LEARNERS = 2 * LANES + 3  # the last few run alone
QEMU, LINKER = "qemu-aarch64-static", "aarch64-linux-gnu-gcc"
MAIN = """
@memory = global [{size} x i8] zeroinitializer, align 64
@buffers = global [{count} x ptr] [{pointers}]
@stdin = external global ptr
@stdout = external global ptr
declare i64 @fread(ptr, i64, i64, ptr)
declare i64 @fwrite(ptr, i64, i64, ptr)
declare i64 @run(ptr, ptr, i64)
define i32 @main() {{
  %in = load ptr, ptr @stdin
  %out = load ptr, ptr @stdout
  call i64 @fread(ptr @memory, i64 1, i64 {size}, ptr %in)
  %status = call i64 @run(ptr @buffers, ptr @memory, i64 {learners})
  call i64 @fwrite(ptr @memory, i64 1, i64 {size}, ptr %out)
  %code = trunc i64 %status to i32
  ret i32 %code
}}
"""


def trained(cohort, recording, prepare=lambda engine: None):
    """A population after some steps, and its episodes."""
    population, history = select(cohort, torch.arange(LEARNERS) % len(cohort.phase)), History(LEARNERS, 1000)
    reseed(population, torch.arange(LEARNERS))
    population.learner.copy_(torch.arange(LEARNERS))
    population.max_steps.clamp_(max=60)
    population.run_until(1000)
    population.watched.zero_()
    engine = Fused(population, recording)
    prepare(engine)
    engine.advance(200, history)
    return population, history.tables


def assert_same_bits(name, prepare, dtype="float32"):
    run = small_run(name, dtype)
    with run.environment():
        cohort = run.cohorts[0]
        recording = choose_engine(select(cohort, [0]), "fused").recording
        here, there = trained(cohort, recording), trained(cohort, recording, prepare)
    assert here[0].steps_taken().all()
    assert_same_state(here[0], there[0], rtol=0, atol=0)
    torch.testing.assert_close(here[1], there[1], rtol=0, atol=0, equal_nan=True)


def narrow_sources(recording):
    """The kernels' texts, as they are written where there is no AVX-512."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("dopatorch.engine") and hasattr(module, "REGISTER_BYTES"):
                patch.setattr(module, "REGISTER_BYTES", 32)
        patch.setattr(blocking, "TOTALS", 12)
        patch.setattr(lanes, "REGISTER_LANES", 8)
        return {kind: kernel.source(recording, kind, LANES) for kind in ("plain", "lanes")}


def compiled(text, machine):
    module = native.parsed(text, machine)
    native.optimise(module, machine)
    return machine.emit_object(module)


@pytest.mark.skipif(not llvm.get_host_cpu_features().get("avx512f"), reason="every other test runs these")
@pytest.mark.parametrize(
    "name",
    ["mountain_car", *(pytest.param(x, marks=pytest.mark.slow) for x in ("cliff", "rat", "value_rnn"))],
)
def test_avx2_gives_the_bits_of_avx512(name):
    linkers = []

    def prepare(engine):
        engine.lanes, engine.in_lanes = LANES, True
        for kind, text in narrow_sources(engine.recording).items():
            linkers.append(native.linked(compiled(text, native._machine(avx512=False))))
            engine.kernels[kind] = native._SIGNATURE(linkers[-1].get_function_address("run"))

    assert_same_bits(name, prepare)


def regions(engine, table, names):
    """The address and the bytes of each buffer that a kernel is given."""
    tape = tape_for("end_episode", engine.recording)
    sizes = {x.name: x.size * (LEARNERS if x.kind == "learner" else 1) for x in engine.recording.buffers}
    sizes |= {name: x.nbytes for name, x in zip(tape.addresses, [tape.count, *tape.columns.values()])}
    addresses = (ctypes.c_size_t * len(names)).from_address(table)
    sizes |= {"#budget": 8 * LEARNERS, "#queue": 8 * (1 + ctypes.c_int64.from_address(addresses[0]).value)}
    return [(address, sizes[name]) for address, name in zip(addresses, names)]


def emulated(engine, kind, text, folder):
    """The kernel as a program for ARM, which reads all its buffers from a pipe and writes them to another."""
    target = llvm.Target.from_triple("aarch64-unknown-linux-gnu")
    machine = target.create_target_machine("neoverse-n1", opt=3, codemodel="small")
    (folder / f"{kind}.o").write_bytes(compiled(text, machine))

    def call(table, learners, count):
        parts = [(learners, 8 * count), *regions(engine, table, kernel.arguments(engine.recording, kind))]
        rooms = [-(-size // 64) * 64 for _, size in parts]
        *starts, total = itertools.accumulate(rooms, initial=0)
        pointers = ", ".join(f"ptr getelementptr (i8, ptr @memory, i64 {start})" for start in starts[1:])
        main = MAIN.format(size=total, count=len(parts) - 1, pointers=pointers, learners=count)
        (folder / "main.o").write_bytes(compiled(main, machine))
        subprocess.run([LINKER, "-static", "main.o", f"{kind}.o", "-lm"], cwd=folder, check=True)
        before = b"".join(ctypes.string_at(*part).ljust(room) for part, room in zip(parts, rooms))
        after = subprocess.check_output([QEMU, folder / "a.out"], input=before)
        for (address, size), start in zip(parts, starts):
            ctypes.memmove(address, after[start : start + size], size)
        return 0

    return call


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which(QEMU) or not shutil.which(LINKER), reason=f"needs {QEMU} and {LINKER}")
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_arm_gives_the_bits_of_this_processor(name, tmp_path):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()

    def prepare(engine):
        engine.lanes, engine.in_lanes = LANES, True
        for kind, text in narrow_sources(engine.recording).items():
            engine.kernels[kind] = emulated(engine, kind, text, tmp_path)

    assert_same_bits(name, prepare)
