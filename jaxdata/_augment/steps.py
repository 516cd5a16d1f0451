"""Augmentations of one uint8 image, [..., H, W, C]. Leading axes share one draw."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxdata._backend.fusion import apart
from jaxdata._backend.pixels import Box, Mirror, Shift, move_pixels, select_pixels
from jaxdata._errors import check_choice, check_int
from jaxdata._hash import Key, below


def jax_key(key: Key) -> jax.Array:
    """Our hash as JAX keys. Threefry's draws, unlike rbg's, do not depend on how rows are split."""
    return jax.random.wrap_key_data(jnp.stack(key, -1), impl="threefry2x32")


def draw_below(key: jax.Array, *bounds: int) -> jax.Array:
    """One int32 below each bound, through our own hash, which no upgrade of JAX can change."""

    def draws(data: jax.Array) -> jax.Array:
        return below((data[0], data[-1]), np.array(bounds), np.arange(len(bounds)))

    return apart(draws, jax.random.key_data(key))


@dataclasses.dataclass(frozen=True)
class Flip:
    """Mirrors left to right, half the time."""

    def move(self, key: jax.Array) -> Mirror:
        return Mirror(draw_below(key, 2)[0] == 1)

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        return move_pixels(image, [self.move(key)])


@dataclasses.dataclass(frozen=True)
class Translate:
    """Pads by `pixels` on every side, with "zeros" or by "reflect", then crops at random."""

    pixels: int
    mode: str = "zeros"

    def __post_init__(self) -> None:
        object.__setattr__(self, "pixels", check_int("pixels", self.pixels, 0, 1024))
        check_choice("mode", self.mode, ("zeros", "reflect"))

    def move(self, key: jax.Array) -> Shift:
        corner = draw_below(key, 2 * self.pixels + 1, 2 * self.pixels + 1)
        return Shift(corner, self.pixels, self.mode == "reflect")

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        return move_pixels(image, [self.move(key)])


@dataclasses.dataclass(frozen=True)
class Cutout:
    """Sets a square of side `size` to `fill`. Its centre is any pixel, so edges may cut it off."""

    size: int
    fill: int = 128

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", check_int("size", self.size, 0, 1 << 22))
        object.__setattr__(self, "fill", check_int("fill", self.fill, 0, 255))

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        box = Box(draw_below(key, *image.shape[-3:-1]), self.size, self.size)
        return select_pixels(box, np.uint8(self.fill), image)
