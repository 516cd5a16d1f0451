"""What a sampler is asked, and what it answers."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from jaxdata._sampling.orders import Arrays, Order
from jaxdata._sampling.tables import shared_length


class Request(NamedTuple):
    rows: int
    batch: int
    shuffle: bool
    drop_remainder: bool
    labels: Callable[[str], np.ndarray]  # Gives them, or raises in the name of what needs them.

    def steps_for(self, count: int) -> int:
        """Returns the steps in an epoch of `count` rows."""
        steps = count // self.batch if self.drop_remainder else -(-count // self.batch)
        if not steps:
            raise ValueError(
                f"The loader would have no steps: an epoch has {count} rows, with "
                f"batch_size={self.batch} and drop_remainder={self.drop_remainder}. Select more "
                "rows, or use a smaller batch."
            )
        return steps

    def remainder_of(self, count: int) -> int:
        """Returns the real rows in the last batch of such an epoch, or 0 if it is full."""
        return 0 if self.drop_remainder else count % self.batch


class Schedule(NamedTuple):
    order: Order
    tables: Arrays
    remainder: int = 0  # As from `Request.remainder_of`.


class BuiltInSampler:
    """The base of our samplers. One that `follows_shuffle` permutes the rows unless told not to."""

    follows_shuffle: ClassVar = False

    def schedule(self, request: Request) -> Schedule:
        raise NotImplementedError


def padded(table: np.ndarray) -> np.ndarray:
    """Pads a table to a length that many tables share, by repeating its last value."""
    return np.pad(table, (0, shared_length(len(table), 4, 1 << 16) - len(table)), "edge")
