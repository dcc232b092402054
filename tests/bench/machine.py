"""The line that says where the figures were measured."""

import os
import platform
import re
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

import psutil

from pipeline.sandbox.registry import choose


def describe(scale):
    facts = [
        f"{os.cpu_count()} cores of {processor()}",
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        f"{platform.system()} {platform.release().partition('-')[0]}",
        f"Python {platform.python_version()}",
        f"sandbox {choose('auto').name}",
        f"fsync {median(sync_times()) * 1000:.2f} ms",
        f"load {os.getloadavg()[0]:.1f} at the start",
    ]
    return f"Measured on {', '.join(facts)}." + (f" Counts are scaled by {scale:g}." if scale < 1 else "")


def processor():
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return platform.machine()


def sync_times():
    with TemporaryFile(buffering=0) as file:
        for _ in range(50):
            began = time.perf_counter()
            file.write(bytes(1024))
            os.fsync(file.fileno())
            yield time.perf_counter() - began
