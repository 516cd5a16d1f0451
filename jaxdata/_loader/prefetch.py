"""Keeps the next steps' uint8 shards on their way to the devices."""

import collections
import contextlib
import itertools
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import jax


class Prefetcher:
    """Gives `fetch(step)` for each of `steps`, in order.

    Its threads only run tasks that end, so nothing can leave them blocked. They are joined by
    `close`, when this object is dropped, or at exit, before JAX and tensorstore are torn down.
    """

    def __init__(
        self, fetch: Callable[[int], jax.Array], steps: range, depth: int, threads: int
    ) -> None:
        self._fetch, self._steps, self._depth = fetch, iter(steps), depth
        self._executor = ThreadPoolExecutor(threads, "jaxdata-prefetch")
        self._ahead: collections.deque[Future[jax.Array]] = collections.deque()
        self.close = weakref.finalize(self, _stop, self._executor)

    def get(self) -> jax.Array:
        for step in itertools.islice(self._steps, self._depth + 1 - len(self._ahead)):
            self._ahead.append(self._executor.submit(self._fetch, step))
        return self._ahead.popleft().result()


def _stop(executor: ThreadPoolExecutor) -> None:
    # The garbage collector may run this on the executor's own thread, which cannot join itself.
    with contextlib.suppress(RuntimeError):
        executor.shutdown(cancel_futures=True)
