"""The progress bar for downloading and converting, and the lines that end such work."""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Iterator
from typing import Any, TextIO

import tqdm

from jaxdata._base.errors import printable

_stream = contextvars.ContextVar[TextIO | None]("stream", default=None)


class _Bar(tqdm.tqdm):
    # tqdm's defaults would leave a monitor thread and a process-wide semaphore behind.
    monitor_interval = 0
    _lock = threading.RLock()


def progress(description: str, total: int | None, unit: str, **options: Any) -> tqdm.tqdm:
    return _Bar(
        desc=description, total=total, unit=unit, unit_scale=True, mininterval=0.5, **options
    )


def say(*lines: str) -> None:
    """Tells the user what has been done: by default, on the same stream as the progress bars."""
    print("\n  ".join(map(printable, lines)), file=_stream.get() or sys.stderr)


@contextlib.contextmanager
def saying_to(stream: TextIO) -> Iterator[None]:
    token = _stream.set(stream)
    try:
        yield
    finally:
        _stream.reset(token)
