"""exp, log, tanh, sin and cos in float32 as plain arithmetic, which vectorises where libm does not.

Each reduces its argument and evaluates a polynomial, to within a few units in the last place.
"""

import math
from collections.abc import Sequence

import torch

from dopatorch.engine.fused.ir import Node, where

LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact
LN2_LOW = math.log(2) - LN2_HIGH
PI = (3.1415927410125732, -8.742277657347586e-08, -3.4302490200117637e-15)  # as a sum of float32 numbers
WHOLE = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits

# Fitted for the least relative error, with the first coefficient held at 1.
EXP = (1.0, 0.9999997, 0.49999148, 0.16667637, 0.041898116, 0.008290291)  # on ±ln(2)/2
SINE = (1.0, -0.1666666, 0.008333056, -0.00019808846, 2.6040204e-06)  # sin(x)/x in x², on ±π/2
TANH_ABOVE = (1.0, 0.13415854, 0.003537072, 2.1299273e-05, 1.4332856e-08)  # tanh(x)/x in x², on ±8.5
TANH_BELOW = (1.0, 0.4674918, 0.026034467, 0.00033537616, 8.1718224e-07)


def libm(name: str, *args: Node) -> Node:
    return Node("libm", args[0].dtype, args, name)


def _series(x: Node, coefficients: Sequence[float | Node]) -> Node:
    """Estrin's scheme, whose operations can overlap where Horner's wait for each other."""
    terms = [x.like(each) for each in coefficients]
    pairs = [high.apply("fma", x, low) for low, high in zip(terms[::2], terms[1::2])]
    return terms[0] if len(terms) == 1 else _series(x * x, pairs + terms[2 * len(pairs) :])


def _bits(x: Node, dtype: torch.dtype) -> Node:
    return Node("bitcast", dtype, [x])


def _within(x: Node, low: float, high: float) -> Node:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def exp(x: Node) -> Node:
    x = where(x > 89, 89, x)  # beyond this the result is inf anyway
    x = where(x < -104, -176, x)  # and here 0, which this reaches without a slow underflow
    shifted = x.apply("fma", 1 / math.log(2), WHOLE + 2 * 127)
    n, power = shifted - (WHOLE + 2 * 127), _bits(shifted, torch.int32)
    rest = n.apply("fma", -LN2_LOW, n.apply("fma", -LN2_HIGH, x))
    half = power >> 1 << 23  # 2ⁿ in two factors reaches subnormals and inf
    return _series(rest, EXP) * _bits(half, torch.float) * _bits((power << 23) - half, torch.float)


def log(x: Node) -> Node:
    subnormal, root_half = x < 2.0**-126, 0x3F3504F3
    bits = _bits(where(subnormal, x * 2.0**24, x), torch.int32) - root_half
    n = (bits >> 23).to(torch.float) - where(subnormal, x.like(24), 0)
    mantissa = _bits((bits & (2**23 - 1)) + root_half, torch.float)  # in √½ … √2
    s = (mantissa - 1) / (mantissa + 1)
    result = n * LN2_HIGH + (n * LN2_LOW + s * _series(s * s, [2 / k for k in (1, 3, 5, 7, 9)]))
    return where(x > 0, where(x < math.inf, result, x), where(x.equals(0), x.like(-math.inf), math.nan))


def tanh(x: Node) -> Node:
    x = _within(x, -8.5, 8.5)  # from here on it is within an ulp of ±1
    return _within(x * _series(x * x, TANH_ABOVE) / _series(x * x, TANH_BELOW), -1, 1)


def _sine(name: str, x: Node, shift: float) -> Node:
    """sin(x + shift·π). Half turns come off first; libm takes what is too large for that."""
    shifted = x.apply("fma", 1 / math.pi, shift) + WHOLE
    turns, rest = shifted - WHOLE - shift, x
    for part in PI:
        rest = turns.apply("fma", -part, rest)
    signed = _bits(_bits(rest, torch.int32) ^ (_bits(shifted, torch.int32) << 31), torch.float)
    return Node("rarely", x.dtype, [abs(x) > 1e5, libm(name, x), signed * _series(rest * rest, SINE)])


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
