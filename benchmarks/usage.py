"""What this process uses. The peak comes from Linux's /proc."""

import gc
import re
from pathlib import Path

import psutil

MIB = 1 << 20
FLAT = 10
"""Growth of up to this many MiB counts as none."""


def resident_mib() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / MIB


def peak_mib() -> float:
    # getrusage would start from the parent's peak.
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) / 1024
