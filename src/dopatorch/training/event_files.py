"""The framing of TensorBoard's records. Its own writer sums them in Python, a byte at a time."""

import struct
from collections.abc import Iterable

import google_crc32c


def _with_checksum(data: bytes) -> bytes:
    """The format masks each CRC-32C by a rotation and an offset."""
    crc = google_crc32c.value(data)
    masked = (crc >> 15 | crc << 17) + 0xA282EAD8
    return data + struct.pack("<I", masked % 2**32)


def framed(records: Iterable[bytes]) -> bytes:
    """The records as a file of events holds them: each with its length, and the checksums of both."""
    return b"".join(_with_checksum(struct.pack("<Q", len(each))) + _with_checksum(each) for each in records)
