"""Counter-based random numbers (SplitMix64), so that each learner's draws depend on its seed alone."""

import hashlib
import math

import torch
from torch import Tensor

from dopatorch.core.loops import repeat
from dopatorch.core.part import Part, state


def _signed(word: int) -> int:
    return (word + 2**63) % 2**64 - 2**63


GOLDEN = _signed(0x9E3779B97F4A7C15)
BITS = 23  # a uniform and its half-step offset fit a float32 exactly
ONE = 0x3F800000  # the bits of a float32
FEW = 4  # candidates, which one word can rank
ORDERS = int("2130" + "1320" + "3210", 4)  # three ways to rank them, with a digit for each


def mix(word: Tensor) -> Tensor:
    """SplitMix64's hash of int64 words."""

    def fold(x: Tensor, shift: int) -> Tensor:
        unsigned = 2 ** (64 - shift) - 1  # torch's shift copies the sign
        return x ^ (x.bitwise_right_shift(shift) & unsigned)

    word = fold(word, 30) * _signed(0xBF58476D1CE4E5B9)
    word = fold(word, 27) * _signed(0x94D049BB133111EB)
    return fold(word, 31)


class Stream(Part):
    """A source of random numbers. Each draw has the learner as its first axis.

    A stream is keyed by the learner's seed and by its own place in the model, such as
    `agent.policy.random`. float32 and float64 runs draw the same uniforms. Before a population
    exists, as in a constructor, it takes its seed from torch's generator, which a run seeds for each learner.
    """

    def __init__(self) -> None:
        super().__init__()
        self.counter = state(0)
        self.seeded = False

    def seed(self, seeds: Tensor, purpose: str) -> None:
        key = int.from_bytes(hashlib.sha256(purpose.encode()).digest()[:8], signed=True)
        self.counter.copy_(mix(mix(seeds.to(self.counter.device) + GOLDEN) ^ key))
        self.seeded = True

    def bits(self, count: int) -> Tensor:
        """Random int32 words, (learners, count). Each hash gives two."""
        if not self.seeded:
            self.seed(torch.randint(2**62, self.counter.shape), "construction")
        hashes = (count + 1) // 2
        offsets = torch.arange(hashes, device=self.counter.device) * GOLDEN
        words = mix(self.counter[:, None] + offsets).view(torch.int32)[:, :count]
        self.counter += _signed(hashes * GOLDEN)
        return words

    def uniform(self, *shape: int) -> Tensor:
        """Uniform on the open interval (0, 1), in steps of 2⁻²³."""
        return to_uniform(self.bits(math.prod(shape))).reshape(len(self.counter), *shape)

    def normal(self, *shape: int) -> Tensor:
        """Standard normal, by the Box-Muller transform."""
        radius, turn = self.uniform(2, *shape).unbind(1)
        return (-2 * radius.log()).sqrt() * (2 * math.pi * turn).cos()

    def integers(self, high: int, *shape: int) -> Tensor:
        """Uniform on 0 … high − 1."""
        midpoints = 2 * (self.bits(math.prod(shape)).long() & (2**BITS - 1)) + 1  # 2²⁴ times the uniforms
        return (midpoints * high).bitwise_right_shift(BITS + 1).reshape(len(self.counter), *shape)

    def permutation(self, count: int) -> Tensor:
        """The numbers 0 … count − 1 in a random order, (learners, count), by Fisher and Yates's shuffle."""
        places = torch.arange(count, device=self.counter.device)
        partners = (self.uniform(count).double() * (places + 1)).long()
        order = torch.zeros_like(partners)

        def insert(k: Tensor) -> None:
            partner = partners.gather(1, k[:, None])
            order.scatter_(1, k[:, None], order.gather(1, partner))
            order.scatter_(1, partner, k[:, None])

        repeat(torch.full_like(self.counter, count), insert, count)
        return order

    def choice(self, weights: Tensor) -> Tensor:
        """An index along the last axis, in proportion to `weights`. NaN weights still give a valid one."""
        cumulative = weights.cumsum(-1)
        threshold = self.uniform(*weights.shape[1:-1], 1) * cumulative[..., -1:]
        return (cumulative[..., :-1] < threshold).sum(-1)


def to_uniform(bits: Tensor) -> Tensor:
    """The low bits of int32 words are the fraction of a float32 from 1 to 2, which is then moved down."""
    one_to_two = (bits & (2**BITS - 1) | ONE).view(torch.float32)
    return (one_to_two - (1 - 2.0 ** -(BITS + 1))).to(torch.get_default_dtype())


def words_to_choose(candidates: int) -> int:
    """How many random words `any_of` takes."""
    return 1 if candidates <= FEW else candidates


def _ranks(word: Tensor, places: Tensor) -> Tensor:
    """Ranks four places in one of 12 ways, in which each member of any subset is its highest as often.

    They are the three `ORDERS`, with the ranks' two bits flipped or not.
    """
    order = ((word & (2**29 - 1)) * 3).bitwise_right_shift(29)
    digits = torch.full_like(word, ORDERS).bitwise_right_shift(8 * order + 2 * places)
    return (digits ^ word.bitwise_right_shift(30)) & 3


def drawn_from(candidates: Tensor, uniform: Tensor) -> Tensor:
    """Like `any_of`, by one random number in (0, 1) for each learner, which can be drawn ahead of a loop."""
    counts = candidates.cumsum(1)
    return (counts[:, :-1] < uniform[:, None] * counts[:, -1:]).sum(1)


def any_of(candidates: Tensor, bits: Tensor) -> Tensor:
    """The index of one of the true entries of (learners, n), all equally likely, or 0 if there is none.

    Each entry draws a ticket whose low bits hold its index, and the highest wins. The tickets do not wait for
    the candidates, which makes this quicker than counting those off.
    """
    places = torch.arange(candidates.shape[1], dtype=torch.int32, device=bits.device)
    low = 2 ** (len(places) - 1).bit_length() - 1
    draws = _ranks(bits, places) * FEW if len(places) <= FEW else bits & (2**31 - 1 - low)
    return (torch.where(candidates, draws | places, 0).amax(1) & low).long()
