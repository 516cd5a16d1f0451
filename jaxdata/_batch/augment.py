"""Augmentations of one uint8 image, [..., H, W, C]. Leading axes share one draw."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdata._batch import cpu
from jaxdata._errors import check_choice, check_int
from jaxdata._hash import Key, below


def jax_key(key: Key) -> jax.Array:
    """Our hash as JAX keys. Threefry's draws, unlike rbg's, do not depend on how rows are split."""
    return jax.random.wrap_key_data(jnp.stack(key, -1), impl="threefry2x32")


def draw_below(key: jax.Array, *bounds: int) -> jax.Array:
    """One int32 below each bound, through our own hash, which no upgrade of JAX can change."""

    def draws(data: jax.Array) -> jax.Array:
        return below((data[0], data[-1]), np.array(bounds), np.arange(len(bounds)))

    return cpu.apart(draws, jax.random.key_data(key))


def box(shape: tuple[int, ...], centre: jax.Array, height: Any, width: Any) -> jax.Array:
    """A mask, [H, W, 1], of a box around `centre`, cut off at the edges."""
    rows = np.arange(shape[-3], dtype=np.int32) - centre[0] + height // 2
    columns = np.arange(shape[-2], dtype=np.int32) - centre[1] + width // 2
    in_rows, in_columns = (rows >= 0) & (rows < height), (columns >= 0) & (columns < width)
    return in_rows[:, None, None] & in_columns[:, None]


@dataclasses.dataclass(frozen=True)
class Flip:
    """Mirrors left to right, half the time."""

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        return jnp.where(draw_below(key, 2)[0] == 1, jnp.flip(image, -2), image)


@dataclasses.dataclass(frozen=True)
class Translate:
    """Pads by `pixels` on every side, with "zeros" or by "reflect", then crops at random."""

    pixels: int
    mode: str = "zeros"

    def __post_init__(self) -> None:
        object.__setattr__(self, "pixels", check_int("pixels", self.pixels, 0, 1024))
        check_choice("mode", self.mode, ("zeros", "reflect"))

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        corner = draw_below(key, 2 * self.pixels + 1, 2 * self.pixels + 1)
        if self.mode == "reflect" or image.ndim > 3 or image.dtype != np.uint8:
            return self._crop(image, corner)
        on_cpu = functools.partial(cpu.padded_crop, pixels=self.pixels)
        return jax.lax.platform_dependent(image, corner, cpu=on_cpu, default=self._crop)

    def _crop(self, image: jax.Array, corner: jax.Array) -> jax.Array:
        *leading, height, width, channels = image.shape
        margins = [(0, 0)] * len(leading) + [(self.pixels, self.pixels)] * 2 + [(0, 0)]
        padded = jnp.pad(image, margins, "reflect" if self.mode == "reflect" else "constant")
        rows = padded.reshape(*padded.shape[:-2], -1)
        start: list[Any] = [*[np.int32(0)] * len(leading), corner[0], corner[1] * channels]
        return jax.lax.dynamic_slice(rows, start, (*leading, height, width * channels)).reshape(
            image.shape
        )


@dataclasses.dataclass(frozen=True)
class Cutout:
    """Sets a square of side `size` to `fill`. Its centre is any pixel, so edges may cut it off."""

    size: int
    fill: int = 128

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", check_int("size", self.size, 0, 1 << 22))
        object.__setattr__(self, "fill", check_int("fill", self.fill, 0, 255))

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        centre = draw_below(key, *image.shape[-3:-1])
        return jnp.where(box(image.shape, centre, self.size, self.size), np.uint8(self.fill), image)
