"""Loads and launches kernels through NVIDIA's bindings, in the context and on the stream that torch uses."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from dopatorch.engine.gpu.kernel import ENTRY
from dopatorch.engine.gpu.layout import WARP
from dopatorch.errors import SettingError

INSTALL = "install dopatorch with its extra, as by pip install '.[cuda]'"


def bindings() -> Any:
    """Imported only when a GPU is used, since they are an extra."""
    try:
        from cuda.bindings import driver
    except ImportError:
        raise SettingError(f"device=cuda needs NVIDIA's bindings; {INSTALL}") from None
    return driver


def _call(function: Callable[..., tuple], *arguments: Any) -> Any:
    """Each of the bindings' functions returns a status, and then its result if it has one."""
    status, *results = function(*arguments)
    if status == bindings().CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise SettingError("the GPU's memory has no room left for the kernel; use fewer seeds or grid points")
    if status != bindings().CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the GPU's driver answered {function.__name__} with {status.name}")
    return results[0] if results else None


@functools.cache
def _primary_context(device: torch.device) -> Any:
    cuda = bindings()
    _call(cuda.cuInit, 0)
    return _call(cuda.cuDevicePrimaryCtxRetain, _call(cuda.cuDeviceGet, device.index))


@contextlib.contextmanager
def _on(device: torch.device) -> Iterator[Any]:
    cuda = bindings()
    _call(cuda.cuCtxPushCurrent, _primary_context(device))
    try:
        yield cuda
    finally:
        _call(cuda.cuCtxPopCurrent)


@functools.cache
def load(ptx: str, device: torch.device) -> Any:
    """The kernel's function. The driver compiles it for the card, and keeps a cache of its own."""
    text = ctypes.create_string_buffer(ptx.encode())  # with the zero at the end that the driver looks for
    with _on(device) as cuda:
        module = _call(cuda.cuModuleLoadData, ctypes.addressof(text))
        return _call(cuda.cuModuleGetFunction, module, ENTRY.encode())


def launch(function: Any, device: torch.device, warps: int, arguments: Sequence[int]) -> None:
    """Queue the kernel behind what torch has queued, with a block for each warp."""
    values = np.array(arguments, np.uint64)
    pointers = np.array([values.ctypes.data + k * values.itemsize for k in range(len(values))], np.uint64)
    grid = (warps, 1, 1)
    block = (WARP, 1, 1)
    with _on(device) as cuda:
        stream = cuda.CUstream(torch.cuda.current_stream(device).cuda_stream)
        _call(cuda.cuLaunchKernel, function, *grid, *block, 0, stream, pointers.ctypes.data, 0)
