"""Refuses augmentations that are each valid, and on this data would do what nobody means."""

from collections.abc import Sequence

import jax

from jaxdata._transforms.composing import Jointly
from jaxdata._transforms.erase import Erase
from jaxdata._transforms.stages import Batch, BuiltIn, Stage, nested


def check_fields_follow(stages: Sequence[Stage], batch: Batch) -> None:
    """Raises if an augmentation would move the images, and leave a per-pixel field behind."""
    sides = batch["image"].shape[1:3]
    for name, values in batch.items():
        if name == "image" or values.shape[1:3] != sides:
            continue
        alone = [each for each in stages if not _moves_field(each, name)]
        for step in nested(alone):
            if isinstance(step.function, BuiltIn) and step.function.is_geometric:
                raise ValueError(
                    f"The field {name!r} has a value for each pixel, and would no longer match the "
                    f"image that {step} moves. To move both, put it in jaxdata.Jointly("
                    f"{name!r}, …). To move the image alone, write `lambda key, image: "
                    "Flip()(key, image)`, or the like, in its place."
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
