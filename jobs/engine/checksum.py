"""A checksum after the end of a ROOT file, where ROOT does not look. The ZSTD baskets of skims have none."""

import zlib

_TAG = b"demitasse-crc32:"
LENGTH = len(_TAG) + 4


def appended(content: bytes) -> bytes:
    return content + _TAG + zlib.crc32(content).to_bytes(4)


def verify(content: bytes) -> None:
    if appended(content[:-LENGTH]) != content:
        raise ValueError("its bytes do not fit the checksum that it was written with")
