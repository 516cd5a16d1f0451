"""Mixup and CutMix: transforms that blend each row of a batch with the one before it."""

import contextlib
import contextvars
import dataclasses
import math
import numbers
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # Its parts load when first used.

from jaxdata._augment.steps import draw_below
from jaxdata._backend.pixels import Box, select_pixels
from jaxdata._errors import check_int

Batch = dict[str, jax.Array]

_QUANTILES = 4096


class Loaded(NamedTuple):
    """What a loader knows of a batch before any transform."""

    image_shape: tuple[int, ...]  # [H, W, C]
    num_classes: int | None


# A transform's signature is fn(key, batch), and ours may be called from inside a user's.
_LOADED: contextvars.ContextVar[Loaded | None] = contextvars.ContextVar("loaded", default=None)


@contextlib.contextmanager
def known(loaded: Loaded) -> Iterator[None]:
    token = _LOADED.set(loaded)
    try:
        yield
    finally:
        _LOADED.reset(token)


@dataclasses.dataclass(frozen=True)
class _Mixing:
    alpha: float
    num_classes: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.alpha, bool) or not isinstance(self.alpha, numbers.Real):
            raise TypeError(f"alpha must be a number; got {self.alpha!r}.")
        if not 0 < self.alpha < math.inf:
            raise ValueError(
                f"alpha must be above 0; got {self.alpha}. For no mixing, leave the transform out."
            )
        object.__setattr__(self, "alpha", float(self.alpha))
        if self.num_classes is not None:
            check_int("num_classes", self.num_classes, 1)

    def _share(self, key: jax.Array) -> jax.Array:
        """λ, how much of each row is kept, interpolated between Beta's quantiles.

        `jax.random.beta` would add seconds to compiling, and may change with JAX's version.
        """
        levels = np.linspace(0, 1, _QUANTILES + 1)
        quantiles = jnp.asarray(
            scipy.special.betaincinv(self.alpha, self.alpha, levels), jnp.float32
        )
        cell, within = draw_below(key, _QUANTILES, _QUANTILES)
        low, high = quantiles[cell], quantiles[cell + 1]
        return low + (high - low) * (within.astype(jnp.float32) + 0.5) / _QUANTILES

    def _mixed(self, batch: Batch, image: jax.Array, share: jax.Array) -> Batch:
        if "label" not in batch:
            return batch | {"image": image}
        label = batch["label"]
        if label.ndim == 1:
            loaded = _LOADED.get()
            if (count := self.num_classes or (loaded.num_classes if loaded else None)) is None:
                raise ValueError(f"Outside a loader, {type(self).__name__} needs num_classes=.")
            label = jax.nn.one_hot(label, count, dtype=jnp.float32)
        return batch | {
            "image": image,
            "label": share * label + (1 - share) * jnp.roll(label, 1, 0),
        }


def check_classes(first_transform: object, labels: np.ndarray | None) -> None:
    """A later transform may be given other labels than the dataset's."""
    count = first_transform.num_classes if isinstance(first_transform, _Mixing) else None
    if count and labels is not None and labels.max() >= count:
        raise ValueError(
            f"{first_transform} has too few classes for the label {labels.max()}. Leave "
            "num_classes out."
        )


class Mixup(_Mixing):
    """Blends row i with row i − 1, by one λ ~ Beta(alpha, alpha) for the batch.

    `label` becomes float32 [B, classes]. `num_classes` is needed only outside a loader.
    """

    def __call__(self, key: jax.Array, batch: Batch) -> Batch:
        share, image = self._share(key), batch["image"].astype(jnp.float32)
        image = share * image + (1 - share) * jnp.roll(image, 1, 0)
        if jnp.issubdtype(batch["image"].dtype, jnp.integer):
            image = jnp.round(image)
        return self._mixed(batch, image.astype(batch["image"].dtype), share)


class CutMix(_Mixing):
    """Pastes a box of row i − 1 into row i, with an area of 1 − λ, λ ~ Beta(alpha, alpha).

    `label` becomes float32 [B, classes], weighted by the pixels really pasted, since edges may cut
    the box off. `num_classes` is needed only outside a loader.
    """

    def __call__(self, key: jax.Array, batch: Batch) -> Batch:
        image, side = batch["image"], jnp.sqrt(1 - self._share(key))
        loaded, shape = _LOADED.get(), image.shape[-3:]
        if loaded and shape != loaded.image_shape and shape[1:] == loaded.image_shape[:2]:
            raise ValueError(
                f"CutMix takes images as [H, W, C], but an earlier transform has turned "
                f"{loaded.image_shape} into {shape}. Move the channels after CutMix."
            )
        height, width = (jnp.round(side * size).astype(jnp.int32) for size in image.shape[-3:-1])
        centre = draw_below(key, 1, 1, *image.shape[-3:-1])[2:]  # The first two draws went to λ.
        box = Box(centre, height, width)
        share = 1 - box.mask(*image.shape[-3:-1]).mean(dtype=jnp.float32)
        return self._mixed(batch, select_pixels(box, jnp.roll(image, 1, 0), image), share)
