"""The framing of TensorBoard's records. Its own writer sums them in Python, a byte at a time."""

import functools
import struct
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import CRC_TABLE, masked_crc32c

TABLE = np.array(CRC_TABLE, np.uint32)
FEWEST_BYTES = 1000  # fewer are quicker one by one


@functools.cache
def _skipping(level: int) -> np.ndarray:
    """What 2^level further zeros make of each value of each byte of a sum, (4, 256)."""
    sums = np.arange(256, dtype=np.uint32) << np.arange(0, 32, 8, dtype=np.uint32)[:, None]
    return _skipped(_skipped(sums, level - 1), level - 1) if level else TABLE[sums & 255] ^ (sums >> 8)


def _skipped(sums: np.ndarray, level: int) -> np.ndarray:
    shares = (table.take((sums >> 8 * k) & 255) for k, table in enumerate(_skipping(level)))
    return functools.reduce(np.bitwise_xor, shares)


def _checksums(records: Sequence[bytes], levels: int) -> list[int]:
    """The masked CRC-32C of records of up to 2^levels bytes. It is linear, so halves are summed apart."""
    if len(records) << levels < FEWEST_BYTES or min(map(len, records)) < 4:
        return [masked_crc32c(each) for each in records]
    # The usual start from all ones comes to the same as inverting the first four bytes.
    started = (bytes(255 - x for x in each[:4]) + each[4:] for each in records)
    padded = b"".join(each.rjust(1 << levels, b"\0") for each in started)
    sums = TABLE.take(np.frombuffer(padded, np.uint8))
    for level in range(levels):
        sums = _skipped(sums[::2], level) ^ sums[1::2]
    sums = ~sums
    return (((sums >> 15) | (sums << 17)) + np.uint32(0xA282EAD8)).tolist()


@functools.lru_cache(maxsize=1024)
def _header(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + struct.pack("<I", masked_crc32c(packed))


def framed(records: Sequence[bytes]) -> bytes:
    """The records as a file of events holds them: each with its length, and the checksums of both."""
    by_levels = defaultdict(list)
    for record in records:
        by_levels[len(record).bit_length()].append(record)
    sums: dict[bytes, int] = {}
    for levels, alike in by_levels.items():
        sums.update(zip(alike, _checksums(alike, levels)))
    return b"".join(_header(len(each)) + each + struct.pack("<I", sums[each]) for each in records)
