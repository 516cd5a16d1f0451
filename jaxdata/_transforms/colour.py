"""Augmentations that change an image's colours, with torchvision's arguments and draws."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdata._image import colour, resampling
from jaxdata._image.operations import OPERATIONS, run_jitters
from jaxdata._image.planes import check_levels, on_planes
from jaxdata._transforms.amounts import check_amount, check_range, check_spread, is_traced, shape_of
from jaxdata._transforms.draws import draw_rows, evenly
from jaxdata._transforms.stages import BuiltIn, jitted

Strength = float | tuple[float, float] | None

_JITTERS = {  # Each argument's operation, the amount that changes nothing, and its bounds.
    "brightness": ("brightness", 1, (0, 256)),
    "contrast": ("contrast", 1, (0, 256)),
    "saturation": ("color", 1, (0, 256)),
    "hue": ("hue", 0, (-0.5, 0.5)),
}


@dataclasses.dataclass(frozen=True)
class ColorJitter(BuiltIn):
    """Changes `brightness`, `contrast`, `saturation` and `hue`, in a random order for each image.

    Each amount is uniform in (least, most). One number stands for that much either side of no
    change: of 1 for the first three, and of 0 turns for `hue`.
    """

    brightness: Strength = None
    contrast: Strength = None
    saturation: Strength = None
    hue: Strength = None

    def __post_init__(self) -> None:
        for name, (_, neutral, (low, high)) in _JITTERS.items():
            value = check_spread(name, getattr(self, name), neutral, low, high)
            idle = not is_traced(value) and value == (neutral, neutral)
            self.settle(**{name: None if idle else value})

    @jitted
    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        names = [name for name in _JITTERS if getattr(self, name)]
        if not names:
            return image
        operations = [OPERATIONS[_JITTERS[name][0]] for name in names]
        amounts = [
            operation.integers(evenly(getattr(self, name)), 0, 0)
            for name, operation in zip(names, operations, strict=True)
        ]
        orders = np.array(list(itertools.permutations(range(len(names)))), np.int32)
        order, *drawn = draw_rows(key, orders, *amounts)
        in_order = sum(jnp.where(order[:, None] == n, each, 0) for n, each in enumerate(drawn))
        return run_jitters(
            [_JITTERS[name][0] for name in names], image, order, jnp.asarray(in_order)
        )


@dataclasses.dataclass(frozen=True)
class Grayscale(BuiltIn):
    """The luma, in as many channels as the image has unless `num_output_channels` is 1 or 3."""

    num_output_channels: int | None = None
    random = False

    def __post_init__(self) -> None:
        if self.num_output_channels not in (None, 1, 3):
            raise ValueError(
                f"num_output_channels must be 1 or 3; got {self.num_output_channels!r}. For grey "
                "some of the time, write Maybe(p, Grayscale())."
            )

    @jitted
    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        channels = int(self.num_output_channels or image.shape[-1])
        return on_planes(lambda planes: colour.grayscale(planes)[:1].repeat(channels, 0), image)


@dataclasses.dataclass(frozen=True)
class Blur(BuiltIn):
    """A Gaussian blur, whose standard deviation in pixels is `sigma` or uniform in that range.

    An odd integer above 1 is refused, as it would be a kernel size in torchvision. Write 3.0.
    """

    sigma: Any = (0.1, 2.0)

    def __post_init__(self) -> None:
        sigma = self.sigma if shape_of(self.sigma) else (self.sigma, self.sigma)
        if all(isinstance(each, int | np.integer) and each > 1 and each % 2 for each in sigma):
            raise ValueError(
                f"Blur({self.sigma}) looks like torchvision's kernel size, but it takes a standard "
                f"deviation. Leave the size out, or write sigma={float(sigma[1])} if you mean that."
            )
        self.settle(sigma=check_range("sigma", sigma, 0, resampling.MAX_SIGMA))

    @jitted
    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        (box,) = draw_rows(key, resampling.box(evenly(self.sigma)))
        most = resampling.MAX_SIGMA if is_traced(self.sigma) else self.sigma[1]
        return on_planes(lambda planes: resampling.blur(planes, box[0], box[1], most), image)


@dataclasses.dataclass(frozen=True)
class Solarize(BuiltIn):
    """Inverts every pixel at or above `threshold`, a level from 0 to 256."""

    threshold: float = 128
    random = False

    def __post_init__(self) -> None:
        self.settle(threshold=check_amount("threshold", self.threshold, 0, 256))
        if not is_traced(self.threshold) and 0 < self.threshold < 1:
            raise ValueError(
                f"threshold is a level from 0 to 256; got {self.threshold}. Multiply it by 255."
            )

    @jitted
    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        check_levels(image)
        return colour.solarize(image, jnp.ceil(self.threshold).astype(jnp.int32))
