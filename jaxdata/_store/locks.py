"""Locks that only save work: they let callers on one disk convert once."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

if sys.platform != "win32":
    import fcntl


@contextlib.contextmanager
def locked(path: Path, waiting: str | None) -> Iterator[None]:
    """Holds a lock where the system has them; the block must be right without it, too.

    The kernel frees the lock of a killed process. While another holds it, this prints `waiting`
    and waits, or with None goes ahead.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            while sys.platform != "win32" and not _try_lock(path, stack) and waiting is not None:
                if waiting:
                    print(waiting, file=sys.stderr)
                waiting = ""
                time.sleep(0.05)
        yield


def _try_lock(path: Path, stack: contextlib.ExitStack) -> bool:
    def release() -> None:
        with contextlib.suppress(OSError):
            path.unlink()

    with contextlib.ExitStack() as attempt:
        file = attempt.enter_context(path.open("ab"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return False  # Its last holder deleted this file after it was opened.
        except (BlockingIOError, FileNotFoundError):
            return False
        except OSError:
            release()
            raise
        stack.push(attempt.pop_all())
        stack.callback(release)
        return True
