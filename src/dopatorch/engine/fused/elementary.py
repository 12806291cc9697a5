"""exp, log, tanh, sin and cos in float32 as plain arithmetic, which vectorises where libm does not.

Each reduces its argument and sums a series, to within a few units in the last place.
"""

import math
from collections.abc import Sequence

import torch
from numpy.polynomial import Polynomial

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


def _lambert(depth: int) -> tuple[list[float], list[float]]:
    """tanh(x)/x = 1/(1 + x²/(3 + x²/(5 + …))) as a ratio of two polynomials in x²."""
    above, below = Polynomial([0.0]), Polynomial([1.0])
    for k in range(2 * depth - 1, 0, -2):
        above, below = below, k * below + Polynomial([0, 1]) * above
    return (above.coef / below.coef[0]).tolist(), (below.coef / below.coef[0]).tolist()


def tanh(x: Node) -> Node:
    x = where(x < -8.5, -8.5, where(x > 8.5, 8.5, x))  # from here on it is within an ulp of ±1
    above, below = (_series(x * x, coefficients) for coefficients in _lambert(15))
    ratio = x * above / below
    return where(ratio < -1, -1, where(ratio > 1, 1, ratio))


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
