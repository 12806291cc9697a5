"""Asks NVIDIA's assembler what a kernel would need on a card. Running one does not take the assembler."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from dopatorch.errors import SettingError


class Resources(NamedTuple):
    """Of one thread. All but the registers are in bytes."""

    registers: int
    local: int
    spill_stores: int
    """Summed over the instructions, however often each of them runs."""
    spill_loads: int


def resources(ptx: str, card: str = "sm_90") -> Resources:
    """Raises if the kernel does not assemble, or calls a function that it does not hold."""
    from cuda.pathfinder import find_nvidia_binary_utility

    ptxas = find_nvidia_binary_utility("ptxas")
    if ptxas is None:
        raise SettingError("ptxas was not found; install it with pip install nvidia-cuda-nvcc")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.ptx"
        path.write_text(ptx, "ascii")
        command = [ptxas, "--verbose", f"--gpu-name={card}", f"--output-file={os.devnull}", str(path)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    # The kernel's figures come before those of the functions that it calls.
    units = ("registers", "bytes stack frame", "bytes spill stores", "bytes spill loads")
    return Resources(*(int(re.findall(rf"(\d+) {unit}", done.stderr)[0]) for unit in units))
