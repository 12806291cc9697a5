"""The operators that a module applies, forward and backward, recorded once and played for any learner.

The recording is made with ordinary autograd. So hooks, `autograd.Function` and torch's recurrent layers do
what they do in PyTorch, although `vmap` takes none of them.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from dopatorch.core.copying import storage
from dopatorch.core.operators import depends_on_values, named_arguments, targets_of
from dopatorch.errors import SettingError
from dopatorch.nn.noise import DRAWS, uniforms

aten = torch.ops.aten
VIEWS = (aten.view.default, aten._unsafe_view.default)
BRANCHES = (
    "takes a tensor's value into Python, or a shape from it, which differs between learners; "
    "use tensor operators such as torch.where, and validate_args=False in a distribution"
)
SECOND_DERIVATIVE = "a network can be differentiated once, and this asks for a second derivative"
Slots = dict[int, Tensor]
"""The tensors of one playing, by number. The first are those that were given."""


class Unplayable(SettingError):
    """What a module does that a tape cannot hold. The message goes after the module's name."""


class Slot(NamedTuple):
    number: int


class Call(NamedTuple):
    op: Callable
    args: list
    kwargs: dict[str, Any]
    results: list[int]


class Tape(NamedTuple):
    """`backward` goes on from the slots that `forward` has filled."""

    forward: list[Call]
    output: int
    backward: list[Call]
    direction: int
    """Where `backward` expects ∂/∂output."""
    gradients: list[int]
    saved: list[int]
    """The results of `forward` that `backward` reads."""
    noisy: bool
    minds_strides: bool
    """Whether the given tensors must be contiguous, as they were in the recording."""


def play(calls: Sequence[Call], slots: Slots) -> Slots:
    """Apply the operators, and return `slots` with their results added."""

    def filled(x: Any) -> Any:
        if type(x) is Slot:
            return slots[x.number]
        return [*map(filled, x)] if type(x) is list else x

    for op, args, kwargs, numbers in calls:
        if kwargs:
            kwargs = {key: slots[0].device if key == "device" else filled(x) for key, x in kwargs.items()}
        result = op(*map(filled, args), **kwargs)
        if isinstance(result, Tensor):
            slots[numbers[0]] = result
        elif result is not None:
            slots.update(zip(numbers, result))
    return slots


def _constant(like: Tensor, values: Tensor) -> Tensor:
    return aten.lift_fresh(values).to(like.device)


def _own_copy(like: Tensor, values: Tensor) -> Tensor:
    """Under `vmap` each learner has one, so that it can be written to."""
    return like.new_empty(values.shape, dtype=values.dtype).copy_(values)


def _place(x: Tensor) -> tuple:
    """Tensors that look at the same numbers in the same way are one, as they are for `detach` and `.data`."""
    if x.layout != torch.strided:
        raise Unplayable("makes a sparse tensor; leave out sparse=True")
    return storage(x), x.storage_offset(), x.shape, x.stride(), x.dtype


def _among(arguments: Sequence, kind: type) -> list:
    """The arguments of this kind, with those in lists. torch's `tree_leaves` takes ten times as long."""
    lists = (x if type(x) in (list, tuple) else [x] for x in arguments)
    return [x for each in lists for x in each if isinstance(x, kind)]


def _written(op: OpOverload, args: tuple, kwargs: dict) -> list[Tensor]:
    if op is aten.native_batch_norm.default and (named := named_arguments(op, args, kwargs))["training"]:
        return _among([named["running_mean"], named["running_var"]], Tensor)  # its schema does not say so
    return targets_of(op, args, kwargs)


class Escapes(TorchFunctionMode):
    """Catches the ways out of a tensor that involve no operator."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if getattr(func, "__name__", "") in ("tolist", "numpy", "__array__", "__dlpack__"):
            raise Unplayable(BRANCHES)
        return PLAINER.get(func, func)(*args, **kwargs or {})


def _one_hot(index: Tensor, num_classes: int = -1) -> Tensor:
    """torch's own reads the values in Python, to check them."""
    return (
        index[..., None] == torch.arange(num_classes if num_classes >= 0 else int(index.max()) + 1)
    ).long()


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    """torch's own takes one learner at a time."""
    return v * (g / torch.norm_except_dim(v, 2, dim))


PLAINER: dict[Callable, Callable] = {torch.nn.functional.one_hot: _one_hot, torch._weight_norm: _weight_norm}


class Recorder(TorchDispatchMode):
    """Notes each operator. Random ones become functions of the key.

    Args:
        given: the inputs, the key, and then the module's tensors.
    """

    def __init__(self, given: Sequence[Tensor]) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []  # which also keeps their memory from being used again
        self.numbers: dict[tuple, int] = {}
        self.calls: list[Call] = []
        self.read: set[int] = set()
        """The memory whose first contents matter."""
        self.written: set[int] = set()
        self.drawn = 0
        for x in given:
            self.add(x)
        self.given = len(given)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # spares a second of imports

    def add(self, x: Tensor) -> int:
        """Returns the number of a new slot for this tensor."""
        self.numbers[_place(x)] = len(self.tensors)
        self.tensors.append(x)
        return len(self.tensors) - 1

    def slot(self, x: Any) -> Any:
        """Returns an argument with slots in place of its tensors."""
        if isinstance(x, list | tuple):
            return [*map(self.slot, x)]
        if not isinstance(x, Tensor):
            return x
        if _place(x) not in self.numbers:
            if x.requires_grad or any(storage(x) == storage(each) for each in self.tensors):
                raise Unplayable(
                    "uses a trainable tensor, or a kept view of a tensor, that is not among its parameters; "
                    "keep layers in attributes or an nn.ModuleList, and take views in forward()"
                )
            constant = functools.partial(_constant, values=x.clone())
            self.calls.append(Call(constant, [Slot(0)], {}, [self.add(x)]))
        return Slot(self.numbers[_place(x)])

    def _uniform(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        draw = functools.partial(uniforms, start=self.drawn, shape=tuple(shape), dtype=dtype)
        with torch._C._DisableTorchDispatch():
            result = draw(self.tensors[1])
        self.drawn += result.numel()
        self.calls.append(Call(draw, [Slot(1)], {}, [self.add(result)]))
        return result

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = op.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in op.tags:
            if name not in DRAWS or kwargs.get("generator") is not None:
                raise Unplayable(
                    f"draws with {name}(), or from a generator of its own, which no learner's stream can "
                    "stand in for; make the noise from torch.rand_like or torch.randn_like"
                )
            with self:
                return DRAWS[name](self._uniform, *args, **kwargs)
        if name in ("detach", "lift_fresh"):
            return op(*args)
        if depends_on_values(op, args):
            raise Unplayable(BRANCHES)
        call = Call(op, self.slot(args), {key: self.slot(x) for key, x in kwargs.items()}, [])
        if not op.is_view and not name.endswith("_like"):
            sources = args[1:] if name in ("copy_", "fill_", "zero_") else args
            self.read |= set(map(storage, _among(sources, Tensor))) - self.written
        if torch.Tag.inplace_view in op.tags:
            call = call._replace(op=getattr(aten, name[:-1]))
        else:
            self.written |= set(map(storage, _written(op, args, kwargs)))
        result = op(*args, **kwargs)
        results = result if isinstance(result, list | tuple) else [result]
        call.results.extend(self.add(x) if isinstance(x, Tensor) else -1 for x in results)
        self.calls.append(call)
        return result

    def tape(self, split: int, output: int, direction: int, gradients: list[int]) -> Tape:
        """Returns the recording, of which the first `split` calls are the forward pass."""
        varying = {*range(self.given), direction}
        copies = [self._copied(k) for k in range(self.given) if self._is_written(k)]
        forward = copies + self._playable(self.calls[:split], varying)
        backward = self._playable(self.calls[split:], varying)
        if self._is_written(direction):
            backward.insert(0, self._copied(direction))
        needed = {x.number for call in backward for x in _slots_in(call)} | {*gradients}
        made = {number for call in forward for number in call.results}
        strided = any(call.op in (*VIEWS, aten.as_strided.default) for call in forward + backward)
        return Tape(
            forward, output, backward, direction, gradients, sorted(needed & made), self.drawn > 0, strided
        )

    def _is_written(self, number: int) -> bool:
        return number >= 0 and storage(self.tensors[number]) in self.written

    def _fits_any_strides(self, view: Call) -> bool:
        """Whether it only adds or drops axes of length 1."""
        before, after = (self.tensors[k].squeeze().shape for k in (view.args[0].number, *view.results))
        return before == after

    def _copied(self, number: int) -> Call:
        return Call(_own_copy, [Slot(0), Slot(number)], {}, [number])

    def _playable(self, calls: list[Call], varying: set[int]) -> list[Call]:
        playable = []
        for call in calls:
            written = [number for number in call.results if self._is_written(number)]
            if call.op in VIEWS and (not written or self._fits_any_strides(call)):
                call = call._replace(op=torch.reshape)  # a population's strides may differ
            playable.append(call)
            is_constant = getattr(call.op, "func", None) is _constant
            if not is_constant and any(x.number in varying for x in _slots_in(call)):
                varying.update(call.results)
            else:
                playable += map(self._copied, written)
                varying.update(written)
        return playable


def _slots_in(call: Call) -> list[Slot]:
    return _among([*call.args, *call.kwargs.values()], Slot)


def pull_back(tape: Tape, slots: Slots, direction: Tensor) -> list[Tensor]:
    """Returns the gradients of direction · output, from the slots of a forward pass."""
    slots = play(tape.backward, slots | {tape.direction: direction})
    return [slots[number] for number in tape.gradients]


class Played(torch.autograd.Function):
    """A tape as a differentiable function of the inputs and the learnt tensors, which follow the key."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tape: Callable[[], Tape], *given: Tensor) -> tuple[Tensor, ...]:
        slots = play(tape().forward, dict(enumerate(given)))
        return slots[tape().output].clone(), *(slots[k].view_as(slots[k]) for k in tape().saved)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        ctx.tape = inputs[0]()
        ctx.given = len(inputs) - 1
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[1:], *output[1:])

    @staticmethod
    def backward(ctx: Any, direction: Tensor, *others: Tensor | None) -> tuple:
        if any(x is not None for x in others):
            raise SettingError(SECOND_DERIVATIVE)
        slots = dict(zip([*range(ctx.given), *ctx.tape.saved], ctx.saved_tensors))
        of_inputs, *of_learnt = pull_back(ctx.tape, slots, direction)
        return None, of_inputs, None, *of_learnt, *[None] * (ctx.given - 2 - len(of_learnt))
