"""Compiles kernels to PTX, which the driver compiles for whichever card it has."""

import json
from pathlib import Path

import llvmlite.binding as llvm

from dopatorch.engine.fused import native
from dopatorch.engine.fused.recording import Recording
from dopatorch.engine.gpu.driver import INSTALL
from dopatorch.engine.gpu.emit import LIBDEVICE
from dopatorch.engine.gpu.kernel import ENTRY, Kernel, source
from dopatorch.errors import SettingError

OLDEST_CARD = "sm_70"


def _machine() -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return target.create_target_machine(cpu=OLDEST_CARD, features="+ptx70", opt=3)


def _link_maths(module: llvm.ModuleRef) -> None:
    """Adds NVIDIA's maths library, in such a way that what is not called is dropped."""
    try:
        from cuda.pathfinder import find_bitcode_lib

        path = Path(find_bitcode_lib("device"))
    except (ImportError, RuntimeError):
        raise SettingError(f"device=cuda needs NVIDIA's maths functions for this model; {INSTALL}") from None
    library = llvm.parse_bitcode(path.read_bytes())
    library.triple = module.triple
    library.data_layout = module.data_layout
    module.link_in(library)
    for function in module.functions:
        if not function.is_declaration and function.name != ENTRY:
            function.linkage = "internal"


def compiled(text: str) -> str:
    """The PTX of a kernel's LLVM text."""
    machine = _machine()
    module = native.parsed(text, machine)
    if any(function.name.startswith(LIBDEVICE) for function in module.functions):
        _link_maths(module)
    native.optimise(module, machine)
    return machine.emit_assembly(module)


def load(
    recording: Recording, watching: bool, team: int | None = None, common: tuple[str, ...] = ()
) -> Kernel:
    """The kernel of a recording with PTX as its code, from disk or newly compiled."""

    def make() -> bytes:
        kernel = source(recording, watching, team, common)
        return json.dumps(kernel._replace(code=compiled(kernel.code))).encode()

    path = native.cache_path(recording, ("ptx", watching, team, common))
    return Kernel(*json.loads(native.cached(path, make)))
