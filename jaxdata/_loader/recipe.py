"""The one pure function from stored rows to a batch, which every residency runs."""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from jaxdata._base.errors import check_choice
from jaxdata._base.fusion import made_with, no_fuse
from jaxdata._base.hashing import Use, key_of
from jaxdata._sampling.orders import Arrays, Order, StreamPosition
from jaxdata._transforms.chain import run_chain
from jaxdata._transforms.checks import (
    check_erases_one_image,
    check_fields_follow,
    check_rows_stay_apart,
    check_spread_is_named,
)
from jaxdata._transforms.composing import Jointly
from jaxdata._transforms.draws import jax_key, subkey
from jaxdata._transforms.mixing import Loaded, known
from jaxdata._transforms.normalize import Normalizer
from jaxdata._transforms.stages import Batch, Row, Stage, nested, split_result


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that is fixed when a loader's program is compiled. Arrays come apart, as tables."""

    order: Order
    augment: tuple[Stage, ...]
    normalizer: Normalizer
    transform: tuple[Stage, ...]
    classes: tuple[tuple[str, int], ...]  # For transforms: how many each class field has.
    is_private: bool = False  # The sampler is `Poisson`, so no row may show in another's place.
    may_hold_deviations: bool = False  # The second half of the images' channels is all positive.

    def __post_init__(self) -> None:
        if self.is_private:
            check_rows_stay_apart(self.transform)
        if self.may_hold_deviations:
            check_spread_is_named(self.augment)

    def traced_once(self) -> "Recipe":
        """Returns a recipe whose users' steps will be traced afresh, and then never again."""
        augment = tuple(stage.traced_once() for stage in self.augment)
        transform = tuple(stage.traced_once() for stage in self.transform)
        return dataclasses.replace(self, augment=augment, transform=transform)

    @property
    def users_steps(self) -> list[Stage]:
        return [stage for stage in nested(self.augment + self.transform) if not stage.is_builtin]

    @property
    def is_cheap(self) -> bool:
        """Whether the images keep their shape, and a step is quick to compile and to run."""
        return all(
            each.is_builtin and each.function.is_cheap for each in self.augment + self.transform
        )

    def prepare(self, tables: Arrays, place: StreamPosition, batch: Batch) -> Batch:
        """Augments and normalizes some rows, each without regard to the others."""
        if self.augment:
            check_fields_follow(self.augment, batch)
            asked = {name for stage in self.augment for name in stage.asks}
            facts = self._facts(place, batch)
            axes = {name: 0 if facts[name].ndim else None for name in facts if name in asked}
            each = jax.vmap(self._augmented, (0, 0, axes))
            position = made_with(batch["index"], place.position)
            keys = no_fuse(_keys, place._replace(position=position))
            batch = each(keys, batch, {name: facts[name] for name in axes})
        return self._blanked(batch | {"image": self.normalizer(tables, place, batch["image"])})

    def _blanked(self, batch: Batch) -> Batch:
        """Returns a private batch with zeros in its filler rows."""
        if not self.is_private:
            return batch

        def blanked(values: jax.Array) -> jax.Array:
            if jax.dtypes.issubdtype(values.dtype, jax.dtypes.prng_key):
                return values
            mask = batch["mask"].reshape(-1, *[1] * (values.ndim - 1))
            return jnp.where(mask, values, jnp.zeros((), values.dtype))

        return jax.tree.map(blanked, batch)

    def _facts(self, place: StreamPosition, batch: Batch) -> Row:
        return {
            "seed": place.seed.reshape(()),
            "epoch": place.epoch.astype(jnp.int32).reshape(()),
            "step": place.number.astype(jnp.int32).reshape(()),
            **{name: batch[name] for name in ("index", "label") if name in batch},
        }

    def _augmented(self, key_data: jax.Array, fields: Batch, row: Row) -> Batch:
        key = jax_key(tuple(key_data))
        moved = dict(fields)
        for number, stage in enumerate(self.augment):
            for name in stage.function.fields if isinstance(stage.function, Jointly) else ():
                check_choice("Each field of Jointly", name, set(fields) - {"image"})
                before = functools.partial(run_chain, self.augment[:number])
                sides = split_result(jax.eval_shape(before, key, fields["image"], row))[0].shape[
                    :-1
                ]
                if moved[name].shape[:2] != sides:
                    raise ValueError(
                        f"Jointly needs {name!r} to start with the image's height and width, "
                        f"{sides}; it has the shape {moved[name].shape}."
                    )
                moved[name] = stage.function.follow(subkey(key, number), moved[name], row)
        image, given = split_result(run_chain(self.augment, key, fields["image"], row))
        taken = given.keys() & fields.keys() - {"label"}
        if taken:
            raise ValueError(
                f"An augmentation gives the field {min(taken)!r}, which the batch has already. "
                "Rename it."
            )
        return moved | given | {"image": image}

    def finish(self, place: StreamPosition, batch: Batch) -> Batch:
        """Runs the transforms on the whole batch."""
        shapes = {view.shape[-3:] for view in jax.tree.leaves(batch["image"])}
        for number, step in enumerate(self.transform):
            check_erases_one_image(step, batch)
            key = jax_key(key_of(Use.TRANSFORM, place.seed, place.epoch, place.step, number))[0]
            with known(Loaded(shapes, dict(self.classes), self.order.alike_in_a_row)):
                batch = step(key, dict(batch), self._facts(place, batch))
            if not isinstance(batch, dict):
                raise TypeError(
                    f"The transform {step} must return the batch as a dict; got "
                    f"{type(batch).__name__}."
                )
            for path, value in jax.tree.leaves_with_path(batch):
                if jnp.shape(value)[:1] != (self.order.batch,):
                    raise ValueError(
                        f"The transform {step} gives batch{jax.tree_util.keystr(path)} the shape "
                        f"{jnp.shape(value)}. Every field must keep axis 0, of {self.order.batch} "
                        "rows."
                    )
        return self._blanked(batch) if "mask" in batch else batch


def _keys(place: StreamPosition) -> jax.Array:
    return jnp.stack(key_of(Use.AUGMENT, place.seed, place.epoch, place.position), -1)
