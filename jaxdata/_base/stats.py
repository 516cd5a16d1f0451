"""A dataset's pixel statistics, which the store measures and normalizing uses."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Stats:
    """`mean` and `std` are [C], and `mean_image` is [H, W, C].

    Their units are pixel / 255 for uint8 images, pixel / 65535 for uint16, and a float's own value.
    """

    mean: np.ndarray
    std: np.ndarray
    mean_image: np.ndarray
