"""The mesh that is used when the user names none."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh


def data_mesh(devices: Sequence[jax.Device]) -> Mesh:
    """Returns a mesh of one axis, `data`, with the devices in `jax.make_mesh`'s order.

    That is a ring on some TPUs, and arrays on meshes of two orders cannot meet in one `jit`. The
    axis is Auto, because ordinary code such as logits[arange, label] fails under an Explicit one.
    """
    try:
        ordered = jax.make_mesh((len(devices),), ("data",), devices=devices).devices
    except (ValueError, AssertionError, NotImplementedError):  # Several slices, or part of one.
        ordered = np.array(devices)
    return Mesh(ordered, ("data",))
