"""Compiles kernels to machine code with LLVM, and keeps them on disk."""

import contextlib
import ctypes
import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import torch

from dopatorch.engine.fused.kernel import Kind, source
from dopatorch.engine.fused.recording import Recording
from dopatorch.engine.fused.unison import Sharing
from dopatorch.files import replacing

log = logging.getLogger(__name__)
Kernel = Callable[[int, int, int], int]
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_loaded: dict[Path, tuple[Kernel, llvm.ExecutionEngine]] = {}

# With AVX-512, LLVM 22.1 now and then makes a `movmsk` that reads the wrong register (its issue 191304).
# Few kernels have one, and a search for its bytes spares the others a look at their assembly.
_MOVE_MASK = re.compile(rb"(\xc5|\xc4.)[\x78-\x7d\xf8-\xfd][\x50\xd7][\xc0-\xff]", re.DOTALL)

# Constants that lie near the code take one instruction to read, not two. `linked` keeps them near.
_IS_X86_LINUX = re.match("x86_64-.*linux", llvm.get_process_triple())
_ADDRESSING = {"reloc": "pic", "codemodel": "small"} if _IS_X86_LINUX else {}

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()


def cache_directory() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("DOPATORCH_CACHE") or user_cache / "dopatorch")


def _processor() -> dict[str, str]:
    return {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}


def _machine(avx512: bool = True) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    processor = _processor()
    if not avx512:
        processor["features"] += ",-avx512f"
    return target.create_target_machine(**processor, **_ADDRESSING, opt=3, jit=True)


@functools.cache
def _toolchain() -> str:
    """All that a kernel depends on, apart from the recording."""
    engine = Path(__file__).parents[1]
    generator = [path.read_bytes() for path in sorted([*engine.glob("fused/*.py"), *engine.glob("gpu/*.py")])]
    versions = (llvmlite.__version__, torch.__version__, llvm.get_process_triple(), _processor())
    return hashlib.sha256(repr((generator, versions)).encode()).hexdigest()


def parsed(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    return module


def optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False  # the text is vectorised already
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def machine_code(text: str) -> bytes:
    """An object file for this processor, from LLVM text."""
    machine = _machine()
    module = parsed(text, machine)
    optimise(module, machine)
    spare = module.clone()  # emitting changes a module
    code = machine.emit_object(module)
    is_suspect = "+avx512f" in _processor()["features"] and _MOVE_MASK.search(code)
    if is_suspect and "movmsk" in machine.emit_assembly(spare.clone()):
        return _machine(avx512=False).emit_object(spare)
    return code


def linked(code: bytes) -> llvm.ExecutionEngine:
    """The object file in memory, where it stays for as long as the result is kept."""
    linker = llvm.create_mcjit_compiler(
        llvm.parse_assembly(""), _machine(), use_lmm=True if _ADDRESSING else None
    )
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    return linker


def cached(path: Path, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, or returned when it was last called for this path."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():  # else a crash or the disk damaged it
            return stored[32:]
    code = make()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
    except OSError as error:
        log.warning("The compiled kernel was not cached: %s", error)
    return code


def cache_path(recording: Recording, kind: object) -> Path:
    """`kind` tells apart the kernels of one recording, by its `repr`."""
    key = hashlib.sha256(repr((_toolchain(), torch.get_default_dtype(), recording.digest, kind)).encode())
    return cache_directory() / f"{key.hexdigest()[:40]}.kernel"


def is_compiled(recording: Recording, kind: Kind, lanes: int, sharing: Sharing = Sharing.FOLLOWERS) -> bool:
    return os.path.exists(cache_path(recording, (kind, lanes, sharing)))


def load(recording: Recording, kind: Kind, lanes: int = 1, sharing: Sharing = Sharing.FOLLOWERS) -> Kernel:
    """The kernel of a recording, from memory, from disk or newly compiled."""
    path = cache_path(recording, (kind, lanes, sharing))
    if path not in _loaded:
        linker = linked(cached(path, lambda: machine_code(source(recording, kind, lanes, sharing))))
        _loaded[path] = _SIGNATURE(linker.get_function_address("run")), linker
    return _loaded[path][0]
