"""exp, log, tanh, sin and cos in float32 as plain arithmetic, which vectorises where libm does not.

Each reduces its argument and sums a Taylor series, to within a few units in the last place.
"""

import math
from collections.abc import Sequence

import torch

from dopatorch.engine.fused.ir import Node, where

LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact
LN2_LOW = math.log(2) - LN2_HIGH
PI_HIGH = 3.1415926218032837
PI_LOW = 3.178650954705639e-08


def libm(name: str, *args: Node) -> Node:
    return Node("libm", args[0].dtype, args, name)


def _series(x: Node, coefficients: Sequence[float]) -> Node:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.apply("fmuladd", x, coefficient)
    return total


def _bits(x: Node, dtype: torch.dtype) -> Node:
    return Node("bitcast", dtype, [x])


def _nearest(x: Node) -> tuple[Node, Node]:
    """The nearest integer, as a float and as an int32. Adding 1.5·2²³ leaves it in the low bits."""
    shifted = x + 1.5 * 2**23
    return shifted - 1.5 * 2**23, _bits(shifted, torch.int32) - 0x4B400000


def exp(x: Node) -> Node:
    x = where(x < -105, -105, where(x > 89, 89, x))  # beyond these the result is 0 or inf anyway
    n, power = _nearest(x * (1 / math.log(2)))
    rest = n.apply("fmuladd", -LN2_LOW, n.apply("fmuladd", -LN2_HIGH, x))
    result = _series(rest, [1 / math.factorial(k) for k in range(8)])
    for half in (power >> 1, power - (power >> 1)):  # 2ⁿ in two factors reaches subnormals and inf
        result = result * _bits((half + 127) << 23, torch.float)
    return result


def log(x: Node) -> Node:
    subnormal, root_half = x < 2.0**-126, 0x3F3504F3
    bits = _bits(where(subnormal, x * 2.0**24, x), torch.int32) - root_half
    n = (bits >> 23).to(torch.float) - where(subnormal, x.like(24), 0)
    mantissa = _bits((bits & (2**23 - 1)) + root_half, torch.float)  # in √½ … √2
    s = (mantissa - 1) / (mantissa + 1)
    result = n * LN2_HIGH + (n * LN2_LOW + s * _series(s * s, [2 / k for k in (1, 3, 5, 7, 9)]))
    return where(x > 0, where(x < math.inf, result, x), where(x.equals(0), x.like(-math.inf), math.nan))


def tanh(x: Node) -> Node:
    near_zero = x * _series(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925, 21844 / 6081075])
    magnitude = x.like(1) - x.like(2) / (exp(abs(x) * 2) + 1)
    return where(abs(x) < 0.4, near_zero, where(x < 0, -magnitude, magnitude))


def _sine(name: str, x: Node, shift: float) -> Node:
    """sin(x + shift·π). Half turns come off in float64; libm takes what is too large even for that."""
    n, parity = _nearest(x * (1 / math.pi) + shift)
    turns = (n - shift).to(torch.double)
    rest = turns.apply("fmuladd", -PI_LOW, turns.apply("fmuladd", -PI_HIGH, x.to(torch.double))).to(
        torch.float
    )
    sine = rest * _series(rest * rest, [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)])
    signed = _bits(_bits(sine, torch.int32) ^ (parity << 31), torch.float)
    return Node("rarely", x.dtype, [abs(x) > 1e5, libm(name, x), signed])


VECTORISED = {
    "exp": exp,
    "log": log,
    "tanh": tanh,
    "sin": lambda x: _sine("sin", x, 0),
    "cos": lambda x: _sine("cos", x, 0.5),
}


def function(name: str, *args: Node) -> Node:
    """The function that C's maths library has under this name."""
    return (
        VECTORISED[name](*args) if name in VECTORISED and args[0].dtype == torch.float else libm(name, *args)
    )
