"""Refuses augmentations that are each valid, and on this data would do what nobody means."""

from collections.abc import Sequence

import jax

from jaxdata._transforms.composing import Jointly
from jaxdata._transforms.erase import Erase
from jaxdata._transforms.latents import SampleLatent
from jaxdata._transforms.mixing import Mixing
from jaxdata._transforms.stages import Batch, BuiltIn, Stage, nested


def check_fields_follow(stages: Sequence[Stage], batch: Batch) -> None:
    """Raises if an augmentation would move the images, and leave a per-pixel field behind."""
    sides = batch["image"].shape[1:3]
    for name, values in batch.items():
        if name == "image" or not _is_per_pixel(values.shape[1:], sides):
            continue
        alone = [each for each in stages if not _moves_field(each, name)]
        for step in nested(alone):
            if isinstance(step.function, BuiltIn) and step.function.is_geometric:
                raise ValueError(
                    f"The field {name!r} has a value for each pixel, and would no longer match the "
                    f"image that {step} moves. To move both, put it in jaxdata.Jointly("
                    f"{name!r}, …), which takes a field that starts with the image's height and "
                    "width. To move the image alone, write `lambda key, image: Flip()(key, "
                    "image)`, or the like, in its place."
                )


def _is_per_pixel(shape: tuple[int, ...], sides: tuple[int, ...]) -> bool:
    """Returns whether a field is a map of the image: of its size or a scaled one, in any layout.

    >>> [_is_per_pixel(each, (32, 32)) for each in [(1, 32, 32), (16, 16, 3), (4, 4), (32,)]]
    [True, True, False, False]
    """
    maps = {sides, tuple(2 * side for side in sides)}
    for factor in (2, 4, 8, 16, 32):
        scaled = [tuple((side + up) // factor for side in sides) for up in (0, factor - 1)]
        # A small one may as well be a matrix, such as a pose.
        maps |= {each for each in scaled if min(each) > (1 if factor == 2 else 4)}
    return shape[:2] in maps or shape[1:3] in maps


def check_rows_stay_apart(transforms: Sequence[Stage]) -> None:
    for step in nested(transforms):
        if isinstance(step.function, Mixing):
            raise ValueError(
                f"{step} puts each row into two of a batch's, and Poisson's privacy accounting "
                "assumes that it is in one. Leave it out."
            )


def check_spread_is_named(stages: Sequence[Stage]) -> None:
    """For images in which the channels after the means are all positive."""
    for step in nested(stages):
        if isinstance(step.function, SampleLatent) and step.function.spread is None:
            raise ValueError(
                "The channels after the means are all positive, as standard deviations are and an "
                "encoder's log-variances are not. Pass SampleLatent(spread='std'), or "
                "SampleLatent(spread='log_variance')."
            )


def check_erases_one_image(step: Stage, batch: Batch) -> None:
    """Raises if `Erase` would give the images that an augmentation has stacked one rectangle."""
    is_stacked = any(view.ndim > 4 for view in jax.tree.leaves(batch.get("image")))
    if is_stacked and any(isinstance(each.function, Erase) for each in nested([step])):
        raise ValueError(
            f"{step} follows an augmentation that stacks images, and it is unclear whether they "
            "are to share its draw. For one draw, write `lambda key, batch: Erase()(key, batch)`, "
            "or the like, in its place. For a draw each, use jaxdata.Views."
        )


def _moves_field(stage: Stage, name: str) -> bool:
    return isinstance(stage.function, Jointly) and name in stage.function.fields
