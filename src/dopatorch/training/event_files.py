"""The framing of TensorBoard's records. Its own writer sums them in Python, a byte at a time."""

import functools
import struct
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import CRC_TABLE, masked_crc32c

TABLE = np.array(CRC_TABLE, np.uint32)
FEWEST_TOGETHER = 24  # records of one length; fewer are quicker one by one


def _checksums(records: Sequence[bytes]) -> list[int]:
    """The masked CRC-32C of records of one length, which take each byte together."""
    if len(records) < FEWEST_TOGETHER:
        return [masked_crc32c(each) for each in records]
    columns = np.frombuffer(b"".join(records), np.uint8).reshape(len(records), -1).T
    sums = np.full(len(records), 0xFFFFFFFF, np.uint32)
    for column in columns:
        sums = TABLE[sums.astype(np.uint8) ^ column] ^ (sums >> 8)
    sums = ~sums
    return (((sums >> 15) | (sums << 17)) + np.uint32(0xA282EAD8)).tolist()


@functools.lru_cache(maxsize=1024)
def _header(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + struct.pack("<I", masked_crc32c(packed))


def framed(records: Sequence[bytes]) -> bytes:
    """The records as a file of events holds them: each with its length, and the checksums of both."""
    by_length = defaultdict(list)
    for record in records:
        by_length[len(record)].append(record)
    sums: dict[bytes, int] = {}
    for alike in by_length.values():
        sums.update(zip(alike, _checksums(alike)))
    return b"".join(_header(len(each)) + each + struct.pack("<I", sums[each]) for each in records)
