"""A dataset's pixel statistics, which the store measures and normalizing uses."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Stats:
    """In units of pixel / 255: `mean` and `std` are [C], and `mean_image` is [H, W, C]."""

    mean: np.ndarray
    std: np.ndarray
    mean_image: np.ndarray
