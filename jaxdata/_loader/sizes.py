"""The sizes at which a platform's runtime is better used another way. All are for one device."""

import math
from typing import Any, NamedTuple


class Sizes(NamedTuple):
    dispatch: int  # Several steps share a dispatch while their outputs fit in this many bytes.
    fresh_pages: float  # An output of this many bytes is newly mapped memory at every step.
    least_reused: float  # With `reuse`, outputs of this many bytes are written over.
    can_deadlock: bool  # Several devices can, once a few dozen collectives are queued.


# More in a dispatch would push batches out of the cache. glibc maps anything of 32 MiB anew.
# Lending a batch costs about 0.3 ms, which smaller outputs do not repay.
_CPU = Sizes(dispatch=7 << 20, fresh_pages=32 << 20, least_reused=8 << 20, can_deadlock=True)
# Its allocator keeps a pool.
_ACCELERATOR = Sizes(
    dispatch=32 << 20, fresh_pages=math.inf, least_reused=math.inf, can_deadlock=False
)


def sizes_for(device: Any) -> Sizes:
    return _CPU if device.platform == "cpu" else _ACCELERATOR
