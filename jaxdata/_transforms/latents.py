"""Drawing from the distributions that a variational autoencoder's encoder gives."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxdata._base.image_types import is_float
from jaxdata._base.stats import Stats
from jaxdata._transforms.draws import draw_normal
from jaxdata._transforms.stages import BuiltIn, jitted

_LOG_VARIANCES = -30, 20  # Stable Diffusion's encoder clips them to this range.


@dataclasses.dataclass(frozen=True)
class SampleLatent(BuiltIn):
    """Draws a latent, [H, W, C], from a float image [H, W, 2C] of means and then log-variances.

    Log-variances are clipped to the range from −30 to 20. `normalize="channel"` then uses the
    means' statistics, with an estimate of the noise's variance added to each channel's.
    """

    @jitted
    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        if not is_float(image.dtype) or image.shape[-1] % 2:
            raise TypeError(
                "SampleLatent needs float images whose channels are the means and then as many "
                f"log-variances; got {image.dtype} of shape {image.shape}."
            )
        mean, log_variance = jnp.split(image.astype(jnp.float32), 2, -1)
        std = jnp.exp(0.5 * jnp.clip(log_variance, *_LOG_VARIANCES))
        return mean + std * draw_normal(key, mean.shape)


def stats_of_samples(stored: Stats) -> Stats:
    """Returns the statistics of what `SampleLatent` draws from images with these."""
    count = len(stored.mean) // 2
    typical = np.clip(stored.mean[count : 2 * count], *_LOG_VARIANCES)
    # The mean of a log-normal. A long tail would inflate it, and the prior's variance is only 1.
    noise = np.exp(np.minimum(typical + stored.std[count : 2 * count] ** 2 / 2, typical.clip(0)))
    std = np.sqrt(stored.std[:count] ** 2 + noise)
    return Stats(stored.mean[:count], std, stored.mean_image[..., :count])
