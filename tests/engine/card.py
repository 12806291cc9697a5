"""A stand-in for NVIDIA's driver, which runs a GPU kernel's LLVM text on the host.

Each thread of a warp is a coroutine. It runs until a shuffle or a vote makes it wait, so a value that came
through memory and not from its owner would be too old or too new. Warps and threads go in a random order.
"""

import ctypes
import functools
import inspect
import platform
import random
import re
import struct
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from dopatorch.core.copying import copy_with
from dopatorch.core.population import _like, moved
from dopatorch.engine.fused import native
from dopatorch.engine.gpu import card as placement
from dopatorch.engine.gpu import driver, kernel, ptx, runner, tapes
from dopatorch.engine.gpu.emit import LIBDEVICE, UNROLL
from dopatorch.engine.gpu.layout import WARP
from dopatorch.training.plan import Cohort

CONTEXT = 8192  # bytes, more than a ucontext_t takes
STACK = 1 << 18
RUNTIME = """
@contexts = global [33 x [8192 x i8]] zeroinitializer, align 64  ; the last is the host's
@parameters = global ptr null
@warp = global i32 0
@lane = global i32 0
@order = global i32 0
@waits = global i32 0  ; since any thread last got on
@arrivals = global [2 x [32 x i32]] zeroinitializer  ; at shuffles, and at votes
@offers = global [2 x [2 x [32 x i32]]] zeroinitializer
declare i32 @swapcontext(ptr, ptr)

define internal void @switch(i32 %from, i32 %to) {
  store i32 %to, ptr @lane
  %old = getelementptr [8192 x i8], ptr @contexts, i32 %from
  %new = getelementptr [8192 x i8], ptr @contexts, i32 %to
  call i32 @swapcontext(ptr %old, ptr %new)
  ret void
}

; Offers a value, waits for the threads of the mask to offer theirs, and returns where those are.
define internal ptr @meet(i32 %kind, i32 %mask, i32 %value) noinline {
entry:
  %me = load i32, ptr @lane
  %order = load i32, ptr @order
  %mine = getelementptr [32 x i32], ptr @arrivals, i32 %kind, i32 %me
  %before = load i32, ptr %mine
  %now = add i32 %before, 1
  store i32 %now, ptr %mine
  store i32 0, ptr @waits
  %side = and i32 %now, 1
  %offers = getelementptr [2 x [32 x i32]], ptr @offers, i32 %kind, i32 %side
  %offer = getelementptr i32, ptr %offers, i32 %me
  store i32 %value, ptr %offer
  br label %look
look:
  %k = phi i32 [0, %entry], [%k, %wait], [%following, %next]
  %other = xor i32 %k, %order
  %shifted = lshr i32 %mask, %other
  %included = trunc i32 %shifted to i1
  %theirs = getelementptr [32 x i32], ptr @arrivals, i32 %kind, i32 %other
  %count = load i32, ptr %theirs
  %behind = icmp ult i32 %count, %now
  %missing = and i1 %included, %behind
  br i1 %missing, label %wait, label %next
wait:
  %waits = load i32, ptr @waits
  %more = add i32 %waits, 1
  store i32 %more, ptr @waits
  %stuck = icmp ugt i32 %more, 1000
  %to = select i1 %stuck, i32 32, i32 %other
  call void @switch(i32 %me, i32 %to)
  br label %look
next:
  %following = add i32 %k, 1
  %last = icmp eq i32 %following, 32
  br i1 %last, label %done, label %look
done:
  ret ptr %offers
}

define internal i32 @host.read.ptx.sreg.tid.x() {
  %lane = load i32, ptr @lane
  ret i32 %lane
}

define internal i32 @host.read.ptx.sreg.ctaid.x() {
  %warp = load i32, ptr @warp
  ret i32 %warp
}

define internal i32 @host.shfl.sync.idx.i32(i32 %mask, i32 %value, i32 %member, i32 %segment) noinline {
  %me = load i32, ptr @lane
  %offers = call ptr @meet(i32 0, i32 %mask, i32 %value)
  %fixed = lshr i32 %segment, 8
  %free = xor i32 %fixed, 31
  %first = and i32 %me, %fixed
  %within = and i32 %member, %free
  %source = or i32 %first, %within
  %offer = getelementptr i32, ptr %offers, i32 %source
  %result = load i32, ptr %offer
  ret i32 %result
}

define internal i32 @host.vote.ballot.sync(i32 %mask, i1 %flag) noinline {
  %value = zext i1 %flag to i32
  %offers = call ptr @meet(i32 1, i32 %mask, i32 %value)
  %all = load <32 x i32>, ptr %offers, align 4
  %flags = trunc <32 x i32> %all to <32 x i1>
  %result = bitcast <32 x i1> %flags to i32
  ret i32 %result
}
"""


def _thread(text):
    """Reads the kernel's parameters as the driver does, runs it, and waits for the rest of the warp."""
    parameters = re.search(r"define ptx_kernel void @run\((.*)\) #1", text)[1].split(", ")
    kinds = ["i64" if each.startswith("i64") else "ptr addrspace(1)" for each in parameters]
    lines = ["define void @thread() {", "%table = load ptr, ptr @parameters"]
    for k, kind in enumerate(kinds):
        lines.append(f"%slot{k} = getelementptr ptr, ptr %table, i64 {k}")
        lines.append(f"%place{k} = load ptr, ptr %slot{k}")
        lines.append(f"%value{k} = load {kind}, ptr %place{k}")
    lines.append(f"call void @run({', '.join(f'{kind} %value{k}' for k, kind in enumerate(kinds))})")
    return "\n".join([*lines, "call ptr @meet(i32 1, i32 -1, i32 0)", "ret void", "}"])


class HostKernel:
    def __init__(self, text):
        thread = _thread(text)
        text = re.sub(r"declare .*@llvm\.nvvm.*", "", text).replace("@llvm.nvvm.", "@host.")
        text = text.replace("ptx_kernel", "internal").replace(f"@{LIBDEVICE}", "@")
        text = text.replace(UNROLL, "")  # unrolling only takes time here
        self.linker = native.linked(native.machine_code(text + RUNTIME + thread))
        self.address = self.linker.get_global_value_address
        self.stacks = torch.empty(WARP, STACK, dtype=torch.uint8)

    def integer(self, name):
        return ctypes.c_int32.from_address(self.address(name))

    def run_warp(self, warp, parameters, order):
        libc = ctypes.CDLL(None)
        contexts = [ctypes.c_void_p(self.address("contexts") + k * CONTEXT) for k in range(WARP + 1)]
        thread = ctypes.c_void_p(self.linker.get_function_address("thread"))
        for context, stack in zip(contexts, self.stacks):
            libc.getcontext(context)
            link_and_stack = struct.pack("PPPN", contexts[WARP].value, stack.data_ptr(), 0, STACK)
            ctypes.memmove(context.value + 8, link_and_stack, len(link_and_stack))
            libc.makecontext(context, thread, 0)
        ctypes.memset(self.address("arrivals"), 0, 2 * WARP * 4)
        ctypes.c_void_p.from_address(self.address("parameters")).value = parameters
        self.integer("warp").value = warp
        self.integer("order").value = order
        self.integer("lane").value = order
        libc.swapcontext(contexts[WARP], contexts[order])
        assert self.integer("lane").value != WARP, "threads wait for each other for ever"


compiled = functools.cache(HostKernel)


class Driver:
    """Each call must fit the signature of the real function, and the rules that NVIDIA gives for it."""

    def __init__(self, real):
        self.real = real
        self.random = random.Random(0)
        self.contexts = []
        self.launches = 0
        self.refusal = None
        self.free_bytes = 80e9

    def __getattr__(self, name):
        real = getattr(self.real, name)
        if not name.startswith("cu"):
            return real

        @functools.wraps(real)
        def call(*arguments):
            named = inspect.signature(real).bind(*arguments).arguments
            if name == "cuLaunchKernel" and self.refusal:
                return (self.refusal,)
            result = getattr(self, f"_{name}")(**named)
            return self.real.CUresult.CUDA_SUCCESS, *(() if result is None else (result,))

        return call

    def _cuInit(self, Flags):
        assert Flags == 0

    def _cuDeviceGet(self, ordinal):
        return self.real.CUdevice(0)

    def _cuDevicePrimaryCtxRetain(self, dev):
        return self.real.CUcontext(1)

    def _cuCtxPushCurrent(self, ctx):
        self.contexts.append(ctx)

    def _cuCtxPopCurrent(self):
        return self.contexts.pop()

    def _cuModuleLoadData(self, image):
        assert self.contexts
        return compiled(ctypes.string_at(image).decode())

    def _cuModuleGetFunction(self, hmod, name):
        assert hmod.linker.get_function_address("thread")
        assert name == b"run"
        return hmod

    def _cuLaunchKernel(self, f, gridDimX, blockDimX, hStream, kernelParams, **others):
        assert self.contexts
        assert isinstance(hStream, self.real.CUstream)
        assert gridDimX > 0
        assert blockDimX == WARP
        assert list(others.values()) == [1, 1, 1, 1, 0, 0]
        self.launches += 1
        for warp in self.random.sample(range(gridDimX), gridDimX):
            f.run_warp(warp, kernelParams, self.random.randrange(WARP))


class OnCard(torch.Tensor):
    """A tensor in the host's memory with a GPU tensor's manners: it mixes with no other, and has no array."""

    is_cpu = False
    device = torch.device("cuda", 0)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = function.__name__
        assert name not in ("numpy", "__array__"), "the tensor is on the card"
        operands = tree_leaves((args, kwargs))
        if name in ("__getitem__", "__setitem__") and isinstance(args[0], cls):
            operands = args[2:]  # indices may be on the host
        mixes = any(type(x) in (torch.Tensor, torch.nn.Parameter) and x.dim() for x in operands)
        assert name == "copy_" or not mixes, f"{name} mixes the card's tensors with the host's"
        return super().__torch_function__(function, types, args, kwargs)

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()

    def to(self, target, **options):
        if target == self.device:
            return self
        return self.cpu() if target == "cpu" else super().to(target, **options)


class Placing(TorchFunctionMode):
    """Puts on the stand-in what is made on a card, or is sent to one."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function.__name__ == "to" and isinstance(args[1], torch.device) and args[1] == OnCard.device:
            return args[0].as_subclass(OnCard)
        if kwargs.get("device") == OnCard.device:
            return function(*args, **kwargs | {"device": "cpu"}).as_subclass(OnCard)
        return function(*args, **kwargs)


def _placing(function):
    def placed(*arguments):
        with Placing():
            return function(*arguments)

    return placed


def _moved(module, device):
    if device == "cpu":
        return moved(module, device)
    if isinstance(module.phase, OnCard):
        return module
    tensors = (*module.parameters(), *module.buffers())
    return copy_with(module, {x: _like(x, x.detach().clone().as_subclass(OnCard)) for x in tensors})


class Torch:
    """torch, as the GPU's modules see it. The guards and Lightning must go on seeing the real one."""

    def __init__(self, fake):
        stream = SimpleNamespace(cuda_stream=0, synchronize=lambda: None)
        self.cuda = SimpleNamespace(
            is_available=lambda: True,
            current_stream=lambda device: stream,
            mem_get_info=lambda: (fake.free_bytes, fake.free_bytes),
            memory_reserved=lambda: 0,
            memory_allocated=lambda: 0,
        )

    def __getattr__(self, name):
        return getattr(torch, name)

    def empty(self, *size, pin_memory, **options):
        return torch.empty(*size, **options)

    def arange(self, count, device):
        assert device == OnCard.device
        return torch.arange(count).as_subclass(OnCard)


def install(monkeypatch):
    """From now on `device="cuda"` works for programs that fuse. Returns the driver."""
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("the stand-in for a GPU needs glibc's coroutines")
    fake = Driver(pytest.importorskip("cuda.bindings.driver"))
    monkeypatch.setattr(driver, "bindings", lambda: fake)
    for name in ("load", "_primary_context"):  # with caches that no real card will see
        monkeypatch.setattr(driver, name, functools.cache(getattr(driver, name).__wrapped__))
    monkeypatch.setattr(ptx, "load", kernel.source)
    monkeypatch.setattr(placement, "moved", _moved)
    monkeypatch.setattr(Cohort, "population", _placing(Cohort.population))
    for module in (placement, driver, runner, tapes):
        monkeypatch.setattr(module, "torch", Torch(fake))
    return fake
