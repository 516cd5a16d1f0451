"""Random erasing, a transform of the normalized batch."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdata._base.errors import check_choice, check_number
from jaxdata._base.fusion import usual_promotion
from jaxdata._base.image_types import is_float
from jaxdata._image.backends.pixels import Box, select_pixels
from jaxdata._image.planes import fill_pixel
from jaxdata._transforms.amounts import check_amount
from jaxdata._transforms.chain import view_number
from jaxdata._transforms.draws import COIN, draw_below, draw_normal, odds, subkey
from jaxdata._transforms.mixing import check_channels_last
from jaxdata._transforms.stages import Batch, BuiltIn, map_views
from jaxdata._transforms.windows import check_shapes, draw_window


@dataclasses.dataclass(frozen=True)
class Erase(BuiltIn):
    """With probability `p`, sets a rectangle of each normalized image to `value`.

    Args:
        scale: The range of its share of the area.
        ratio: The range of its height over its width.
        value: A number, one for each channel, or "random" for standard normal noise.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: Any = 0.0
    argument = "transform"

    def __post_init__(self) -> None:
        self.settle(p=check_amount("p", self.p, 0, 1), **check_shapes(self.scale, self.ratio))
        if isinstance(self.value, str):
            check_choice("value, as a string,", self.value, ["random"])
        else:
            values = (check_number("value", n, -6e4, 6e4) for n in np.ravel(self.value).tolist())
            self.settle(value=tuple(values))

    @usual_promotion()
    def __call__(self, key: jax.Array, batch: Batch) -> Batch:
        images = batch["image"]
        if not isinstance(images, dict):
            return batch | {"image": self._each(key, images)}
        views = map_views(
            lambda name, view: self._each(subkey(key, view_number(name)), view), images
        )
        return batch | {"image": views}

    def _each(self, key: jax.Array, images: jax.Array) -> jax.Array:
        check_channels_last(self, images)
        if self.value == "random" and not is_float(images.dtype):
            raise ValueError(f"Erase(value='random') needs normalized images, not {images.dtype}.")
        keys = jax.vmap(functools.partial(subkey, key))(jnp.arange(len(images), dtype=jnp.uint32))
        return jax.vmap(self._one)(keys, images)

    def _one(self, key: jax.Array, image: jax.Array) -> jax.Array:
        height, width, channels = image.shape[-3:]
        ratio = 1 / self.ratio[1], 1 / self.ratio[0]
        window = draw_window(subkey(key, 1), (height, width), self.scale, ratio, (0, 0), margin=1)
        window = jnp.where(draw_below(key, COIN)[0] < odds(self.p), window, 0)
        if self.value == "random":
            value: Any = draw_normal(subkey(key, 2), image.shape)
        else:
            value = fill_pixel(self.value, channels, image.dtype, "value")
        return select_pixels(Box.at(window), value.astype(image.dtype), image)
