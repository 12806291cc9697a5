"""Makes the tapes of a user's module, and refuses a module that a tape would not be true to."""

import contextlib
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.batchnorm import _BatchNorm

from dopatorch.core.copying import storage
from dopatorch.core.description import Description, describe, python_attributes, whole_description
from dopatorch.core.generators import Generators
from dopatorch.core.origin import is_library
from dopatorch.errors import SettingError
from dopatorch.nn.modules import duplicate, learnt_of, tensors_of
from dopatorch.nn.tape import Escapes, Recorder, Tape, Unplayable, play, pull_back

Run = Callable[[nn.Module, Tensor], Tensor]
"""Applies a module to (batch, inputs)."""
MEMORY = (
    "but an agent calls a network several times in a step, and for all learners at once. For a memory, take "
    "and return the state, and use features=Recurrent(module). To look inside, use export() after training"
)
_TAPES: weakref.WeakKeyDictionary[nn.Module, dict[tuple, Tape]] = weakref.WeakKeyDictionary()


def tape_of(module: nn.Module, run: Run, inputs: Tensor, of_inputs: bool = False) -> Tape:
    """Returns the tape for inputs of this shape.

    It is given the inputs, a key, the learnt tensors and the fixed ones. Its gradients are those of the
    learnt tensors, after that of the inputs if `of_inputs`.
    """
    tapes = _TAPES.setdefault(module, {})
    key = inputs.shape, inputs.dtype, of_inputs
    if key not in tapes:
        # A thread of its own is outside any transform, mode or tracer that the caller is within.
        with ThreadPoolExecutor(1) as thread:
            tapes[key] = thread.submit(_fresh_tape, module, run, *key).result()
    return tapes[key]


def _fresh_tape(module: nn.Module, run: Run, shape: torch.Size, dtype: torch.dtype, of_inputs: bool) -> Tape:
    return _record(duplicate(module).to(dtype), run, _example(shape, dtype), of_inputs)


def _example(shape: torch.Size, dtype: torch.dtype, seed: int = 0) -> Tensor:
    return torch.rand(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def _given(module: nn.Module, inputs: Tensor) -> list[Tensor]:
    return [inputs, torch.tensor(0), *(learnt_of(module) | tensors_of(module)).values()]


@contextlib.contextmanager
def _plain_operators() -> Iterator[None]:
    """Keeps torch from its special kernels for LSTMs and attention."""
    before = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH), torch.enable_grad():
            yield
    finally:
        torch.backends.mkldnn.enabled = before


def _record(module: nn.Module, run: Run, inputs: Tensor, of_inputs: bool) -> Tape:
    before = tensors_of(module)
    wanted = [inputs.requires_grad_()] if of_inputs else []
    wanted += learnt_of(module).values()
    recorder = Recorder(_given(module, inputs))
    try:
        with _plain_operators():
            with recorder, Escapes():
                output = run(module, inputs.clone() if of_inputs else inputs)  # a leaf cannot be written to
            result = recorder.slot(output).number
            split = len(recorder.calls)
            direction = torch.ones(output.shape, dtype=output.dtype)
            number = recorder.add(direction)
            with recorder:
                gradients = _gradients(output, wanted, direction)
        _require_unchanged(module, before, recorder)
        return recorder.tape(split, result, number, [recorder.slot(x).number for x in gradients])
    except Unplayable as error:
        raise SettingError(f"{type(module).__name__} {error}") from None


def _gradients(output: Tensor, wanted: list[Tensor], direction: Tensor) -> list[Tensor]:
    if not output.requires_grad or not wanted:
        return [torch.zeros_like(x) for x in wanted]
    return list(torch.autograd.grad(output, wanted, direction, materialize_grads=True))


def _require_unchanged(module: nn.Module, before: dict[str, Tensor], recorder: Recorder) -> None:
    """A buffer may hold noise that each call draws afresh. Nothing may pass from one call to the next."""
    after = tensors_of(module)
    for name, x in before.items():
        changed = storage(x) in recorder.written or name not in after or storage(after[name]) != storage(x)
        if not changed or (storage(x) not in recorder.read and not x.requires_grad):
            continue
        if isinstance(x, nn.Parameter):
            raise Unplayable(
                f"changes its parameter {name} in forward(); constrain it with torch.nn.utils.parametrize"
            )
        if type(module.get_submodule(name.rpartition(".")[0])).__module__.startswith("torch.nn"):
            raise Unplayable(
                f"updates {name} at each call in training mode, and an agent makes several in a step; call "
                ".eval() on that layer to hold it fixed, or use LayerNorm, GroupNorm or weight_norm"
            )
        raise Unplayable(f"keeps a memory in {name}, {MEMORY}")


def examine(module: nn.Module, run: Run, inputs: Tensor) -> None:
    """Refuse a module whose calls leave anything behind, or whose backward pass is not linear."""
    for name, layer in module.named_modules():
        if isinstance(layer, _BatchNorm) and (layer.training or layer.running_mean is None):
            raise SettingError(
                f"{type(module).__name__}.{name} normalises over a batch, and an agent acts on one state at "
                "a time; use LayerNorm or GroupNorm, or call .eval() on it to keep its running statistics"
            )
    trial = duplicate(module)
    generators = Generators(0)
    descriptions = []
    with generators.in_use(), _watching_globals() as changed:
        for seed in (1, 2):
            example = _example(inputs.shape, inputs.dtype, seed)
            tape = _record(trial, run, example, of_inputs=False)
            descriptions.append(whole_description(trial))
    first, second = descriptions
    changed += [name for name in second if first.get(name) != second[name]]
    changed += _changed_once(module, trial)
    if changed:
        raise SettingError(f"{type(module).__name__} changes {changed[0]} when it is called, {MEMORY}")
    if generators.drawn:
        raise SettingError(
            f"{type(module).__name__} draws from NumPy's or Python's generator in forward(); "
            "use torch.rand_like or torch.randn_like, which draw from each learner's stream"
        )
    _require_linear(module, tape, example)


def _changed_once(module: nn.Module, trial: nn.Module) -> list[str]:
    """The plain values that only the first call changes, such as a flag."""
    layers = zip(module.named_modules(), trial.modules())
    return [
        f"{path}.{name}".lstrip(".")
        for (path, old), new in layers
        for name, x in vars(old).items()
        if isinstance(x, bool | int | float | None) and vars(new).get(name) is not x
    ]


@contextlib.contextmanager
def _watching_globals() -> Iterator[list[str]]:
    """Yields a list, which afterwards has the globals that the user's code named and changed."""
    seen: dict[tuple[int, str], tuple[dict, Description]] = {}

    def on_event(frame: types.FrameType, event: str, _: Any) -> None:
        namespace = frame.f_globals
        if event == "call" and not is_library(namespace.get("__name__", "")):
            for name in namespace.keys() & frame.f_code.co_names:
                if (id(namespace), name) not in seen and not callable(namespace[name]):
                    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                        seen[id(namespace), name] = namespace, describe(namespace[name], strict=False)

    changed: list[str] = []
    debugger = sys.gettrace()
    sys.settrace(on_event)
    try:
        yield changed
    finally:
        sys.settrace(debugger)
    changed += [name for (_, name), (held, old) in seen.items() if describe(held[name], strict=False) != old]


@torch.no_grad()
def _require_linear(module: nn.Module, tape: Tape, inputs: Tensor) -> None:
    """Agents scale and add up gradients, so only a linear backward pass gives the gradient of their loss."""
    slots = play(tape.forward, dict(enumerate(_given(module, inputs))))
    direction = _example(slots[tape.output].shape, inputs.dtype) - 0.5
    gradients = pull_back(tape, slots, direction)
    for factor in (-(2.0**20), 2.0**-20):  # which round nothing
        for plain, scaled in zip(gradients, pull_back(tape, slots, factor * direction)):
            if not torch.allclose(scaled / factor, plain, equal_nan=True):
                raise SettingError(
                    f"a hook or a backward() of {type(module).__name__} clips, shifts or normalises the "
                    "gradient, but an agent multiplies it by its error only afterwards; leave that out, and "
                    "give it to the optimiser: LimitedStep, or the clip_norm of an agent with a loss"
                )


def require_random_only_in_tensors(module: nn.Module, other: nn.Module) -> None:
    """All learners run through one module, and only its parameters and buffers are their own."""
    for layer in (*module.modules(), *other.modules()):
        for name in [name for name, x in vars(layer).items() if isinstance(x, Tensor) and not x.is_leaf]:
            vars(layer)[name] = None  # a hook computes it from the parameters at each call
    first = python_attributes(module)
    second = python_attributes(other)
    if differing := [name for name in first if first[name] != second.get(name)]:
        raise SettingError(
            f"{type(module).__name__}.{differing[0]} is drawn at random, but is neither a parameter nor a "
            "buffer, so all learners would share one draw; "
            "keep it with register_buffer(), or layers in an nn.ModuleList"
        )
