"""Refuses a program in which one learner's numbers reach another, which a trace of one learner hides."""

import contextlib
import itertools
import sys
import traceback
from typing import Any

import torch
from torch import Tensor
from torch._functorch.vmap import _flat_vmap
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from dopatorch.core.copying import storage
from dopatorch.core.loops import unrolled
from dopatorch.core.mapping import vmapped
from dopatorch.core.operators import OperatorMode, named_arguments
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.part import learner_tensors
from dopatorch.core.population import select
from dopatorch.engine.eager import Eager
from dopatorch.engine.fused.recording import Recording
from dopatorch.engine.fused.trace import Escapes
from dopatorch.engine.program import FUNCTIONS, Phase, Program
from dopatorch.engine.verdicts import MixesLearners, binding
from dopatorch.engine.watch import loops_go_to, source_line
from dopatorch.errors import SettingError

STEPS = 3
_REARRANGING = (
    *("permute", "transpose", "unsqueeze", "unsqueeze_", "squeeze", "squeeze_", "stack", "repeat"),
    "select_backward",  # like unsqueeze, its dim is an axis of the result
)


def require_independence(program: Program, recording: Recording) -> None:
    odd_primes = (n for n in itertools.count(3) if all(n % k for k in range(2, n)))
    count = next(n for n in odd_primes if all(size % n for size in recording.sizes - {0}))
    spread = torch.linspace(0, len(program.phase) - 1, count).long()
    with binding():
        many = _follow_learner_axis(select(program, spread), count)
        if not is_all_shipped(program):
            _require_same_numbers(many, _follow_learner_axis(select(program, [0]), count))
        with Unchecked() if recording.errors else contextlib.nullcontext():
            _compare_alone(select(program, spread[[0, count // 2, -1]]))


@torch.no_grad()
def _follow_learner_axis(program: Program, count: int) -> "LearnerAxis":
    axis = LearnerAxis(count, {*map(storage, learner_tensors(program).values())})
    for name in FUNCTIONS:
        with axis, Escapes(), loops_go_to(lambda times, body, _: unrolled(times, body, 1)):
            row = getattr(program, name)() or {}
        for column, x in row.items():
            if storage(x) in axis.totals:
                raise MixesLearners(axis.totals[storage(x)][0])
            if x.shape[:1] != program.phase.shape:
                raise SettingError(f"the recorded signal '{column}' must have the learner as its first axis")
    return axis


def _require_same_numbers(many: "LearnerAxis", one: "LearnerAxis") -> None:
    """Catches a division by the number of learners, even while what is divided is still 0."""
    for number, line in many.numbers.items():
        if number not in one.numbers:
            raise MixesLearners(line)


class Unchecked(OperatorMode):
    """Passes torch's checks of values. An examination calls functions at times when a run would not."""

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if op.overloadpacket.__name__ == "_linalg_check_errors":
            return None
        if op.overloadpacket.__name__ == "_is_all_true":
            return args[0].new_ones(())
        return op(*args, **kwargs or {})


class LearnerAxis(Unchecked):
    """With a number of learners that divides no other size, shapes show what becomes of their axis.

    A sum over learners is sound as long as only its gradient is used, so it is followed and not refused.
    """

    def __init__(self, count: int, state: set[int]) -> None:
        super().__init__()
        self.count = count
        self.state = state
        self.totals: dict[int, tuple[str, Tensor]] = {}
        """By storage, the tensors that hang on a sum over learners, each with the line of that sum."""
        self.numbers: dict[str, str] = {}
        """The Python numbers that went into arithmetic, each with its line."""

    def axes(self, x: Tensor) -> list[int]:
        return [d for d, n in enumerate(x.shape) if n and n % self.count == 0]

    def is_own(self, index: Tensor, size: int) -> bool:
        """Whether each learner's entries of `index` point into its own share of an axis of this size."""
        if len(axes := self.axes(index)) != 1:
            return False
        owners = (index % size).movedim(axes[0], 0).reshape(self.count, -1) // (size // self.count)
        return bool((owners == torch.arange(self.count)[:, None]).all())

    def works_across(self, name: str, arguments: dict[str, Any]) -> bool:
        x = tree_leaves(list(arguments.values()))[0] if arguments else None
        if not isinstance(x, Tensor) or not (axes := self.axes(x)) or name in _REARRANGING:
            return False
        if "convolution" in name or "pool" in name:  # windows slide along the last axes
            rank = 3 if "3d" in name else 2 if "2d" in name else x.dim() - 2
            return max(axes) >= x.dim() - rank
        if "indices" in arguments and isinstance(indices := arguments["indices"], list | tuple):
            return any(
                i is not None and d in axes and not self.is_own(i, x.shape[d]) for d, i in enumerate(indices)
            )
        dims = arguments.get("dim", arguments.get("dims"))
        dims = axes if name == "roll" and not dims else [dims] if isinstance(dims, int) else dims or []
        if not (crossed := [dim for dim in dims if dim % x.dim() in axes]) or name == "slice":
            return False
        index = arguments.get("index")
        return not (isinstance(index, Tensor) and self.is_own(index, x.shape[crossed[0]]))

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if name in ("_linalg_check_errors", "_is_all_true"):
            return super().__torch_dispatch__(op, types, args, kwargs)
        given = any(self.axes(x) for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor))
        try:
            across = self.works_across(name, named_arguments(op, args, kwargs))
            result = op(*args, **kwargs)
        except RuntimeError as error:
            raise SettingError(
                f"{source_line()} works for one learner but not for several: {error}"
            ) from None
        made = [len(self.axes(x)) for x in tree_leaves(result) if isinstance(x, Tensor) and x.numel()]
        lost = given and 0 in made and not name.startswith("new_")
        mixes = (across or lost or max(made, default=0) > 1) and not _within_vmap()
        if mixes and name != "sum":
            raise MixesLearners(source_line())
        if mixes or self.totals:
            self.follow_totals(op, source_line() if mixes else None, tree_leaves((args, kwargs)), result)
        if torch.Tag.pointwise in op.tags:
            for number in (x for x in args if isinstance(x, int | float)):
                self.numbers.setdefault(repr(number), source_line())
        return result

    def follow_totals(self, op: OpOverload, line: str | None, arguments: list[Any], result: Any) -> None:
        name = op.overloadpacket.__name__
        if name.endswith("_like") or name.startswith("new_"):  # these read only a shape
            return
        read = [storage(x) for x in arguments if isinstance(x, Tensor)]
        line = line or next((self.totals[key][0] for key in read if key in self.totals), None)
        if line is None:
            return
        for made in (x for x in tree_leaves(result) if isinstance(x, Tensor)):
            if storage(made) in self.state:
                raise MixesLearners(line)
            self.totals[storage(made)] = line, made


def _within_vmap() -> bool:
    """vmap keeps learners apart by itself, though for some operators it does so by looping over them."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_code in (_flat_vmap.__code__, vmapped.__code__) for frame, _ in frames)


def _compare_alone(together: Program) -> None:
    """Catches what shapes do not show, such as a division by the number of learners."""
    together.phase.fill_(Phase.BEGIN)
    last = select(together, [2])
    for program in (together, last):
        Eager(program).advance(STEPS)
        with torch.no_grad():
            program.end_episode()
    for (name, all_three), alone in zip(learner_tensors(together).items(), learner_tensors(last).values()):
        if alone.is_complex():
            all_three, alone = torch.view_as_real(all_three), torch.view_as_real(alone)
        scale = alone.double().nan_to_num(0, 0, 0).abs().max() if alone.numel() else 0
        if not torch.allclose(
            all_three[2:].double(), alone.double(), 1e-3, 1e-3 * float(scale), equal_nan=True
        ):
            raise MixesLearners(f"the update of {name}")
