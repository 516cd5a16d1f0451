"""The arrays that a loader's program takes at every step."""

import dataclasses
from typing import Any

import jax

from jaxdata._sampling.orders import Arrays


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tables:
    """Each is a NumPy array on the host, and a JAX array once a feed has put it on the devices."""

    seed: Any
    sizes: Arrays  # Of the order: `Order.sizes`.
    order: Arrays  # What the sampler needs, such as its weights.
    normalize: Arrays  # The offset and the scale.
    columns: Arrays = dataclasses.field(default_factory=dict)  # The rows, if they are resident.

    def without_rows(self) -> "Tables":
        """Returns what is still needed once a batch's rows have been chosen and gathered."""
        return Tables(self.seed, self.sizes, {}, self.normalize)
