"""Elementwise ATen operators as scalar expressions, with torch's treatment of the edge cases.

Each takes its operands in the order of the operator's schema, already converted to a common type.
"""

import functools
import operator
from collections.abc import Callable

import torch

from dopatorch.engine.fused.elementary import function, libm
from dopatorch.engine.fused.ir import SIZES, Node, maximum, minimum, where
from dopatorch.engine.verdicts import Unfusable


def _opposed(remainder: Node, divisor: Node) -> Node:
    return remainder.differs(0) & ((remainder < 0) ^ (divisor < 0))


def _is_minus_one(divisor: Node) -> Node:
    """The smallest integer divided by −1 would crash the processor."""
    return divisor.equals(-1) & (divisor < 0)


def _truncated(a: Node, b: Node) -> Node:
    if a.dtype.is_floating_point:
        return (a / b).apply("trunc")
    return where(_is_minus_one(b), -a, a / where(_is_minus_one(b), 1, b))


def _fmod(a: Node, b: Node) -> Node:
    return libm("fmod", a, b) if a.dtype.is_floating_point else a - _truncated(a, b) * b


def _remainder(a: Node, b: Node) -> Node:
    rest = _fmod(a, b)
    return where(_opposed(rest, b), rest + b, rest)


def _floored(a: Node, b: Node) -> Node:
    rest = _fmod(a, b)
    too_high = _opposed(rest, b).to(a.dtype)
    if not a.dtype.is_floating_point:
        return _truncated(a, b) - too_high
    quotient = (a - rest) / b - too_high
    floor = quotient.apply("floor")
    return where(b.equals(0), a / b, where(quotient - floor > 0.5, floor + 1, floor))


def _divide(a: Node, b: Node, mode: str | None = None) -> Node:
    return a / b if mode is None else {"trunc": _truncated, "floor": _floored}[mode](a, b)


def _power(x: Node, exponent: Node) -> Node:
    n = exponent.data if exponent.op == "const" else None
    if n in (0, 1, 2, 3) or (n is not None and n > 0 and not x.dtype.is_floating_point and n < 64):
        return functools.reduce(operator.mul, [x] * int(n or 0), x.like(1))
    if not x.dtype.is_floating_point:
        raise Unfusable("raises an integer to a tensor's power")
    if n is not None and n in (-0.5, -1, -2):
        return x.like(1) / _power(x, x.like(-n))
    return x.apply("sqrt") if n == 0.5 else libm("pow", x, exponent)


def _shiftable(x: Node, by: Node) -> Node:
    return ~(by < 0) & (by < 8 * SIZES[x.dtype])


def _clamp(x: Node, low: Node | None = None, high: Node | None = None) -> Node:
    x = x if low is None else maximum(low, x)
    return x if high is None else minimum(high, x)


def _add(a: Node, b: Node, alpha: Node) -> Node:
    return a | (b & alpha) if a.dtype == torch.bool else a + b * alpha


def _add_product(x: Node, a: Node, b: Node, factor: Node) -> Node:
    """Rounds once, as torch does where the processor can."""
    return (a * factor).apply("fma", b, x) if x.dtype.is_floating_point else _add(x, a * b, factor)


def log_add_exp(a: Node, b: Node) -> Node:
    """log(exp(a) + exp(b)), without overflow."""
    gap = where(a.equals(b), a.like(0), abs(a - b))  # they may be the same infinity
    return maximum(a, b) + function("log1p", function("exp", -gap))


def _rounding(name: str) -> Callable[[Node], Node]:
    return lambda x: x.apply(name) if x.dtype.is_floating_point else x


def _round(x: Node, decimals: Node | None = None) -> Node:
    if decimals is None:
        return _rounding("roundeven")(x)
    scale = 10 ** abs(decimals.data)
    return _round(x * scale) / scale if decimals.data > 0 else _round(x / scale) * scale


COMPARISONS: dict[str, Callable[..., Node]] = {
    name: lambda a, b, name=name: a.compare(name, b) for name in ("eq", "ne", "lt", "le", "gt", "ge")
} | {"isnan": lambda x: x.differs(x)}

_LIBM = (
    "acos acosh asin asinh atan atan2 atanh copysign cos cosh erf erfc exp exp2 expm1 hypot lgamma log "
    "log10 log1p log2 sin sinh tan tanh"
)

POINTWISE: dict[str, Callable[..., Node]] = {
    **COMPARISONS,
    **{name: functools.partial(function, name) for name in _LIBM.split()},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys(("bitwise_and", "logical_and"), operator.and_),
    **dict.fromkeys(("bitwise_or", "logical_or"), operator.or_),
    **dict.fromkeys(("bitwise_xor", "logical_xor"), operator.xor),
    **dict.fromkeys(("bitwise_not", "logical_not"), operator.invert),
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), lambda x, by: where(_shiftable(x, by), x << by, 0)),
    **dict.fromkeys(
        ("bitwise_right_shift", "__rshift__"),
        lambda x, by: where(_shiftable(x, by), x >> by, -(x < 0).to(x.dtype)),
    ),
    **dict.fromkeys(("sign", "sgn"), lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype)),
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "abs": abs,
    "add": _add,
    "addcmul": _add_product,
    "sub": lambda a, b, alpha: a - b * alpha,
    "rsub": lambda a, b, alpha: b - a * alpha,
    "mul": operator.mul,
    "div": _divide,
    "floor_divide": _floored,
    "fmod": _fmod,
    "remainder": _remainder,
    "neg": operator.neg,
    "pow": _power,
    "round": _round,
    "maximum": maximum,
    "minimum": minimum,
    "relu": lambda x: _clamp(x, x.like(0)),
    "sqrt": lambda x: x.apply("sqrt"),
    "rsqrt": lambda x: x.like(1) / x.apply("sqrt"),
    "reciprocal": lambda x: x.like(1) / x,
    "sigmoid": lambda x: x.like(1) / (function("exp", -x) + 1),
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
}
