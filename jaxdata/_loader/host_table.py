"""A view's rows as records in this process's memory. A large table fills while it is in use."""

import contextlib
import threading
import weakref

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._dataset.rows import Rows
from jaxdata._loader.records import Records

BACKGROUND_BYTES = 256 << 20  # A smaller table is read sooner than a program is compiled.
_PIECE_BYTES = 16 << 20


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
        self._is_stopped = False

    def run(self) -> None:
        step = max(1, _PIECE_BYTES // self.table.shape[1])
        with contextlib.suppress(DataError):  # It is raised again at the step that needs the row.
            while self.filled < len(self.table) and not self._is_stopped:
                piece = slice(self.filled, min(self.filled + step, len(self.table)))
                self.records.read(self.rows.select(piece), self.table[piece])
                self.filled = piece.stop

    def stop(self, thread: threading.Thread) -> None:
        self._is_stopped = True
        if thread is not threading.current_thread():  # The garbage collector may run on any.
            thread.join()
