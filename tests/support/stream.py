"""The stream that the tests of sameness share, in this process and in others."""

import jax
import jax.numpy as jnp

import jaxdata


def jitter(key, image):
    return image ^ jax.random.bits(key, image.shape, jnp.uint8) >> 6


STEPS = range(2, 6)  # Through the filled last batch of an epoch and into the next.
ARGUMENTS = {
    "batch_size": 32,
    "pad_remainder": True,
    "seed": 2**32 - 5,
    "augment": [jaxdata.Flip(), jaxdata.Translate(2), jaxdata.Cutout(3), jitter],
    "transform": [jaxdata.CutMix(1.0)],
}
IN_BLOCKS = {
    "batch_size": 12,
    "pad_remainder": True,
    "sampler": jaxdata.Blocks(4, 5),
    "augment": [jaxdata.Flip()],
}
