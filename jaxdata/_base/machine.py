"""The host's cores and its memory allocator."""

import os
import sys

import numpy as np

_LARGEST_REUSED_BYTES = 31 << 20  # glibc maps anything of 32 MiB anew, whatever it has seen.


def usable_cores() -> int:
    """Returns how many cores this process may use. On a cluster, the machine has more."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Has glibc keep a freed batch's memory for the next, which makes a step up to 5 times faster.

    It hands freed memory back to the system until it has seen a block as large being freed.
    """
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)
