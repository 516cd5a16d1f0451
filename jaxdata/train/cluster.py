"""Joining the other processes, and agreeing with them."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
import tqdm
from jax.experimental import multihost_utils


def join(
    distributed: bool,
    coordinator: str | None,
    num_processes: int | None,
    process_id: int | None,
    local_device_ids: Sequence[str] | None,
) -> None:
    """Joins the other processes, if these flags' values say that there are any."""
    address = coordinator, num_processes, process_id
    if 0 < address.count(None) < 3:
        sys.exit("--coordinator, --num_processes and --process_id go together. Give all or none.")
    if not (coordinator or distributed):
        if local_device_ids:
            sys.exit("--local_device_ids goes with --distributed or --coordinator.")
        return
    jax.distributed.initialize(
        *address,
        local_device_ids=[int(each) for each in local_device_ids] if local_device_ids else None,
        cluster_detection_method="deactivate" if coordinator else None,
    )
    devices = ", ".join(map(str, jax.local_devices()))
    print(f"Process {jax.process_index()} of {jax.process_count()} has {devices}", flush=True)


def from_each(value: int) -> list[int]:
    """Returns every process's value, below 2³¹. All must call this at the same point."""
    if jax.process_count() == 1:
        return [value]
    return multihost_utils.process_allgather(np.array([value], np.int32), tiled=True).tolist()


@contextlib.contextmanager
def on_sigterm(action: Callable[[], None]) -> Iterator[None]:
    """Takes the signal over. After `jax.distributed.initialize`, JAX would note it and carry on."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # No other may take signals.
            before = signal.signal(signal.SIGTERM, lambda *_: action())
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield


def say(text: str) -> None:
    """Prints a line of its own, even while the progress bar is showing."""
    if jax.process_index() == 0:
        with tqdm.tqdm.external_write_mode():
            print(text, flush=True)
