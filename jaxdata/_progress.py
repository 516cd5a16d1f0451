"""The progress bar for downloading and converting."""

import threading
from typing import Any

import tqdm


class _Bar(tqdm.tqdm):
    # tqdm's defaults would leave a monitor thread and a process-wide semaphore behind.
    monitor_interval = 0
    _lock = threading.RLock()


def progress(description: str, total: int | None, unit: str, **options: Any) -> tqdm.tqdm:
    return _Bar(
        desc=description, total=total, unit=unit, unit_scale=True, mininterval=0.5, **options
    )
