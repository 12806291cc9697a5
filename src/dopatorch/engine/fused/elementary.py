"""exp and log, and in float32 tanh, sin and cos, as plain arithmetic, which vectorises where libm does not.

Each reduces its argument and evaluates a polynomial, to within a few units in the last place.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from dopatorch.engine.fused.ir import Node, where

PI = (3.1415927410125732, -8.742277657347586e-08, -3.4302490200117637e-15)  # as a sum of float32 numbers
WHOLE = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits

# Fitted for the least relative error, with the first coefficient held at 1.
EXP = (1.0, 0.9999997, 0.49999148, 0.16667637, 0.041898116, 0.008290291)  # on ±ln(2)/2
SINE = (1.0, -0.1666666, 0.008333056, -0.00019808846, 2.6040204e-06)  # sin(x)/x in x², on ±π/2

# tanh(x)/x as a fraction in x². With a last coefficient of 1, a multiplication falls away.
TANH_ABOVE = (1223717.25, 164172.125, 4328.37598, 26.0642872, 0.0175393634)
TANH_BELOW = (1223717.25, 572077.75, 31858.8262, 410.405579, 1.0)
TANH_END = 7.85386515  # the first float32 at which it reaches 1, so that it never passes 1


class _Format(NamedTuple):
    """What exp and log need to know of a precision."""

    whole: torch.dtype
    """The integers of the same size."""
    fraction: int
    """The bits below the exponent."""
    bias: int
    ln2: tuple[float, float]
    """As a sum, whose first term has few enough bits that its multiples are exact."""
    exp_range: tuple[int, int]
    """Beyond it, exp is 0 or inf."""
    exp: Sequence[float]
    log_terms: int
    root_half: int
    """The bits of √½."""


FORMATS = {
    torch.float: _Format(
        torch.int32, 23, 127, (0.693359375, math.log(2) - 0.693359375), (-104, 89), EXP, 5, 0x3F3504F3
    ),
    torch.double: _Format(
        torch.int64,
        52,
        1023,
        (0.6931471803691238, 1.9082149292705877e-10),
        (-746, 710),
        [1 / math.factorial(k) for k in range(14)],
        10,
        0x3FE6A09E667F3BCD,
    ),
}


def libm(name: str, *args: Node) -> Node:
    return Node("libm", args[0].dtype, args, name)


def _series(x: Node, coefficients: Sequence[float | Node]) -> Node:
    """Estrin's scheme, whose operations can overlap where Horner's wait for each other."""
    terms = [x.like(each) for each in coefficients]
    pairs = [high.apply("fma", x, low) for low, high in zip(terms[::2], terms[1::2])]
    return terms[0] if len(terms) == 1 else _series(x * x, pairs + terms[2 * len(pairs) :])


def _horner(x: Node, coefficients: Sequence[float]) -> Node:
    """Takes fewer operations, which is what counts over a whole layer."""
    first, *higher = coefficients
    return _horner(x, higher).apply("fma", x, first) if higher else x.like(first)


def _bits(x: Node, dtype: torch.dtype) -> Node:
    return Node("bitcast", dtype, [x])


def exp(x: Node, moderate: object = False) -> Node:
    """A `moderate` x is known to give a normal number, unless it is NaN."""
    form = FORMATS[x.dtype]
    if not moderate:
        least, most = form.exp_range
        x = where(x > most, most, x)
        x = where(x < least, round(-2 * form.bias * math.log(2)), x)  # reaches 0 without a slow underflow
    offset = 1.5 * 2**form.fraction + form.bias * (1 if moderate else 2)
    shifted = x.apply("fma", 1 / math.log(2), offset)
    n, power = shifted - offset, _bits(shifted, form.whole)
    rest = n.apply("fma", -form.ln2[1], n.apply("fma", -form.ln2[0], x))
    if moderate:
        return _series(rest, form.exp) * _bits(power << form.fraction, x.dtype)
    half = power >> 1 << form.fraction  # 2ⁿ in two factors reaches subnormals and inf
    return _series(rest, form.exp) * _bits(half, x.dtype) * _bits((power << form.fraction) - half, x.dtype)


def log(x: Node) -> Node:
    form = FORMATS[x.dtype]
    subnormal, lift = x < 2.0 ** (1 - form.bias), form.fraction + 1
    bits = _bits(where(subnormal, x * 2.0**lift, x), form.whole) - form.root_half
    n = (bits >> form.fraction).to(torch.int32).to(x.dtype) - where(subnormal, x.like(lift), 0)
    mantissa = _bits((bits & (2**form.fraction - 1)) + form.root_half, x.dtype)  # in √½ … √2
    s = (mantissa - 1) / (mantissa + 1)
    series = _series(s * s, [2 / (2 * k + 1) for k in range(form.log_terms)])
    result = n * form.ln2[0] + (n * form.ln2[1] + s * series)
    return where(x > 0, where(x < math.inf, result, x), where(x.equals(0), x.like(-math.inf), math.nan))


def tanh(x: Node) -> Node:
    x = where(x < -TANH_END, -TANH_END, x)
    x = where(x > TANH_END, TANH_END, x)
    return x * _horner(x * x, TANH_ABOVE) / _horner(x * x, TANH_BELOW)


def _sine(name: str, x: Node, shift: float) -> Node:
    """sin(x + shift·π). Half turns come off first; libm takes what is too large for that."""
    shifted = x.apply("fma", 1 / math.pi, shift) + WHOLE
    turns, rest = shifted - WHOLE - shift, x
    for part in PI:
        rest = turns.apply("fma", -part, rest)
    signed = _bits(_bits(rest, torch.int32) ^ (_bits(shifted, torch.int32) << 31), torch.float)
    return Node("rarely", x.dtype, [abs(x) > 1e5, libm(name, x), signed * _series(rest * rest, SINE)])


VECTORISED = {
    ("exp", torch.float): exp,
    ("exp", torch.double): exp,
    ("log", torch.float): log,
    ("log", torch.double): log,
    ("tanh", torch.float): tanh,
    ("sin", torch.float): lambda x: _sine("sin", x, 0),
    ("cos", torch.float): lambda x: _sine("cos", x, 0.5),
}


def function(name: str, *args: Node) -> Node:
    """The function that C's maths library has under this name."""
    inlined = VECTORISED.get((name, args[0].dtype))
    return inlined(*args) if inlined else libm(name, *args)
