"""The checksum of checkpoints: CRC-32C, masked as in LevelDB."""

import google_crc32c

_CHUNK = 1 << 18  # the library takes only `bytes`, so a mapped file is copied a little at a time


def masked_crc(*parts: bytes | memoryview) -> int:
    crc = 0
    for part in parts:
        for start in range(0, len(part), _CHUNK):
            crc = google_crc32c.extend(crc, bytes(part[start : start + _CHUNK]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
