"""The light steps on one uint8 image, [..., H, W, C]. Leading axes share one draw."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxdata._base.errors import check_bool, check_choice
from jaxdata._base.fusion import no_fuse
from jaxdata._base.hashing import Use, below, key_of
from jaxdata._image.backends.pixels import Box, Mirror, Shift, move_pixels, select_pixels
from jaxdata._image.planes import Fill, by_channel, check_fill
from jaxdata._transforms.amounts import check_whole, is_traced
from jaxdata._transforms.draws import draw_below
from jaxdata._transforms.stages import BuiltIn


@dataclasses.dataclass(frozen=True, repr=False)
class Flip(BuiltIn):
    """Mirrors left to right, half the time.

    With `alternate`, each row is mirrored in every other epoch, and the seed decides in which. All
    of a row's views are then mirrored alike.
    """

    alternate: bool = dataclasses.field(default=False, kw_only=True)
    is_cheap = is_geometric = is_fusable = True

    def __post_init__(self) -> None:
        self.settle(alternate=check_bool("alternate", self.alternate))

    __repr__ = BuiltIn.given_repr

    @property
    def asks(self) -> tuple[str, ...]:
        return ("seed", "epoch", "index") * self.alternate

    def move(self, key: jax.Array, **row: Any) -> Mirror:
        if not self.alternate:
            return Mirror(draw_below(key, 2)[0] == 1)
        if not row.keys() >= set(self.asks):
            raise TypeError(f"Called directly, {self} needs seed=, epoch= and index=.")
        return Mirror(no_fuse(_alternating, *(row[name] for name in self.asks)))

    def __call__(self, key: jax.Array, image: jax.Array, **row: Any) -> jax.Array:
        return move_pixels(image, [self.move(key, **row)])


def _alternating(seed: Any, epoch: Any, index: Any) -> jax.Array:
    return below(key_of(Use.FIRST_FLIP, seed, index), 2)[0] == epoch % 2


@dataclasses.dataclass(frozen=True)
class Translate(BuiltIn):
    """Pads by `pixels` on every side, then crops to the old size at random.

    `mode` says what it pads with: "zeros" or "reflect".
    """

    pixels: int
    mode: str = "zeros"
    is_cheap = is_geometric = True

    def __post_init__(self) -> None:
        self.settle(pixels=check_whole("pixels", self.pixels, 0, 1024))
        check_choice("mode", self.mode, ("zeros", "reflect"))

    @property
    def is_fusable(self) -> bool:
        return not is_traced(self.pixels)

    def move(self, key: jax.Array, **row: Any) -> Shift:
        corner = draw_below(key, 2 * self.pixels + 1, 2 * self.pixels + 1)
        return Shift(corner, self.pixels, self.mode == "reflect")

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        move = self.move(key)
        if is_traced(self.pixels):  # No shift needs more padding than the image's own size.
            sides, offset = np.array(image.shape[-3:-1], np.int32), move.corner - self.pixels
            if move.reflect:
                offset = (offset + sides - 1) % np.maximum(2 * sides - 2, 1) - sides + 1
            reach = int(sides.max())
            move = Shift(offset.clip(-reach, reach) + reach, reach, move.reflect)
        return move_pixels(image, [move])


@dataclasses.dataclass(frozen=True)
class Cutout(BuiltIn):
    """Sets a square of side `size` to `fill`, which is one level or one for each channel.

    Its centre is any pixel, so edges may cut it off.
    """

    size: int
    fill: Fill = 128
    is_cheap = True

    def __post_init__(self) -> None:
        self.settle(size=check_whole("size", self.size, 0, 1 << 22), fill=check_fill(self.fill))

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        box = Box(draw_below(key, *image.shape[-3:-1]), self.size, self.size)
        fill = by_channel(self.fill, image.shape[-1]) if np.ndim(self.fill) else self.fill
        return select_pixels(box, np.asarray(fill, np.uint8), image)
