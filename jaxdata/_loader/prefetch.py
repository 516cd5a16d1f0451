"""Keeps the next steps' rows on their way to the devices."""

import collections
import contextlib
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any

_CLOSE_SECONDS = 0.5


class Prefetcher:
    """Gives `fetch(step)` for each of `steps`, in order.

    Its threads only run tasks that end, so nothing can leave them blocked. They are joined by
    `close` or when this object is dropped. One that is stuck in a read is left to end by itself,
    and is joined at exit, before JAX and tensorstore are torn down.
    """

    def __init__(self, fetch: Callable[[int], Any], steps: range, depth: int, threads: int) -> None:
        self._fetch = fetch
        self._steps = iter(steps)
        self._depth = depth
        self._executor = ThreadPoolExecutor(threads, "jaxdata-prefetch")
        self._ahead: collections.deque[Future[Any]] = collections.deque()
        self._listing = threading.RLock()  # `close` must see every task that has been submitted.
        self.close = weakref.finalize(self, _stop, self._executor, self._ahead, self._listing)

    def get(self) -> Any:
        """Raises `CancelledError` if another thread closes this meanwhile."""
        try:
            with self._listing:
                for step in itertools.islice(self._steps, self._depth + 1 - len(self._ahead)):
                    self._ahead.append(self._executor.submit(self._fetch, step))
            self._ahead[0].result()  # It stays listed while it runs, for `close` to see.
        except RuntimeError:
            if self.close.alive:
                raise
            raise CancelledError from None
        return self._ahead.popleft().result()


def _stop(
    executor: ThreadPoolExecutor,
    ahead: Iterable[Future[Any]],
    listing: contextlib.AbstractContextManager[bool],
) -> None:
    with listing:
        executor.shutdown(wait=False, cancel_futures=True)
        running = [future for future in list(ahead) if not future.done()]
    if not wait(running, _CLOSE_SECONDS).not_done:
        # The garbage collector may run this on the executor's own thread, which cannot join itself.
        with contextlib.suppress(RuntimeError):
            executor.shutdown()
