"""Refuses steps that are each valid, and on this data would do what nobody means."""

from collections.abc import Sequence

from jaxdata._augment.composing import Jointly
from jaxdata._augment.stages import Batch, Stage, nested


def check_fields_follow(stages: Sequence[Stage], batch: Batch) -> None:
    """Raises if a step would move the images, and leave behind a field with a value per pixel."""
    sides = batch["image"].shape[1:3]
    for name, values in batch.items():
        if name == "image" or values.shape[1:3] != sides:
            continue
        alone = [each for each in stages if not _moves_field(each, name)]
        for step in nested(alone):
            if step.is_ours and step.function.moves:
                raise ValueError(
                    f"The field {name!r} has a value for each pixel, and would no longer match the "
                    f"image that {step} moves. To move both, put the steps in jaxdata.Jointly("
                    f"{name!r}, …). To move the image alone, write `lambda key, image: "
                    f"jaxdata.{step}(key, image)`."
                )


def _moves_field(stage: Stage, name: str) -> bool:
    return isinstance(stage.function, Jointly) and name in stage.function.fields
