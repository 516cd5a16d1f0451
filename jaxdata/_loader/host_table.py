"""A view's rows as records in this process's memory. A large table fills while it is in use."""

import contextlib
import threading
import weakref
from queue import Empty, SimpleQueue

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._dataset.rows import Rows
from jaxdata._loader.records import Records

BACKGROUND_BYTES = 256 << 20  # A smaller table is read sooner than a program is compiled.
_PIECE_BYTES = 16 << 20
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 30


class HostTable:
    def __init__(self, rows: Rows, records: Records) -> None:
        self._filling = filling = _Filling(rows, records)
        is_large = filling.table.nbytes > BACKGROUND_BYTES
        if not (is_large and all(copy.is_read_directly for copy in rows.copies)):
            records.read(rows, filling.table)
            filling.filled = len(rows)
            return
        thread = threading.Thread(target=filling.run, name="jaxdata-fill", daemon=True)
        thread.start()
        weakref.finalize(self, filling.stop, thread)  # That also runs at exit.

    def gather(self, positions: np.ndarray, out: np.ndarray) -> None:
        """Writes records to uint8 [rows, bytes]. The store gives those not yet in memory."""
        filling = self._filling
        is_ready = positions < filling.filled
        if is_ready.all():
            filling.table.take(positions, axis=0, out=out, mode="clip")  # "raise" would buffer.
            return
        late = positions[~is_ready]
        records = np.empty((len(late), out.shape[1]), np.uint8)
        filling.records.take(filling.rows, late, records)
        out[~is_ready] = records
        out[is_ready] = filling.table[positions[is_ready]]


class _Filling:
    """What the thread shares with the table. The table itself can then be dropped meanwhile."""

    def __init__(self, rows: Rows, records: Records) -> None:
        self.rows = rows
        self.records = records
        self.table = np.empty((len(rows), records.dtype.itemsize), np.uint8)
        self.filled = 0  # The positions below this are in the table.
        self._stop: SimpleQueue[bool] = SimpleQueue()

    def run(self) -> None:
        step = max(1, _PIECE_BYTES // self.table.shape[1])
        pause = _FIRST_PAUSE_SECONDS
        while self.filled < len(self.table) and self._stop.empty():
            piece = slice(self.filled, min(self.filled + step, len(self.table)))
            try:
                self.records.read(self.rows.select(piece), self.table[piece])
            except DataError:  # It may pass. If not, the step that needs the row raises it.
                self._wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                self.filled = piece.stop
                pause = _FIRST_PAUSE_SECONDS

    def _wait(self, seconds: float) -> None:
        """Returns at once when it is stopped."""
        with contextlib.suppress(Empty):
            self._stop.put(self._stop.get(timeout=seconds))

    def stop(self, thread: threading.Thread) -> None:
        self._stop.put(True)
        if thread is not threading.current_thread():  # The garbage collector may run on any.
            thread.join()
