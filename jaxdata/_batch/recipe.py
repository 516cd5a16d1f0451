"""The one pure function from uint8 rows to a batch, which every residency runs."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdata._augment.mixing import Batch, CutMix, Loaded, Mixup, known
from jaxdata._augment.steps import Cutout, Flip, Translate, jax_key
from jaxdata._backend.fusion import apart
from jaxdata._backend.pixels import move_pixels
from jaxdata._batch.normalize import Normalizer
from jaxdata._hash import Use, key_of
from jaxdata._order.order import Order, Place, Tables
from jaxdata._store.arrays import digest_of

_MISPLACED: dict[str, tuple[str, tuple[type, ...]]] = {
    "augment": ("transform", (Mixup, CutMix)),
    "transform": ("augment", (Flip, Translate, Cutout)),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """An augmentation or transform. It can key a cache even if the function cannot be hashed."""

    function: Callable[..., Any]

    @property
    def _identity(self) -> object:
        try:
            hash(self.function)
        except TypeError:
            return id(self.function)
        return self.function

    @property
    def moves_pixels(self) -> bool:
        return _is_ours(self.function) and hasattr(self.function, "move")

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and self._identity == other._identity

    def __str__(self) -> str:
        return _name(self.function)

    def __call__(self, key: jax.Array, value: Any) -> Any:
        try:
            return self.function(key, value)
        except Exception as error:
            error.add_note(
                f"jaxdata was tracing {self}, as fn(key, image) for augment or fn(key, batch) for "
                "transform. Arrays that it closes over should be NumPy's, which belong to no mesh."
            )
            raise


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("jaxdata.")


def _is_key(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def _name(value: Any) -> str:
    """The same text in every process, so never an address."""
    if isinstance(value, functools.partial):
        keywords = (f"{name}={_name(each)}" for name, each in sorted(value.keywords.items()))
        return f"{_name(value.func)}({', '.join([*map(_name, value.args), *keywords])})"
    if isinstance(value, np.ndarray | np.generic | jax.Array) and not _is_key(value):
        array = np.asarray(value)
        return repr(array.item()) if array.ndim == 0 else f"array {digest_of([array])[:16]}"
    if isinstance(value, tuple | list | dict):
        return f"[{', '.join(map(_name, value.items() if isinstance(value, dict) else value))}]"
    if isinstance(value, int | float | str | None) or _is_ours(value):
        return repr(value)
    return str(getattr(value, "__qualname__", type(value).__qualname__))


def steps_of(argument: str, functions: Any) -> tuple[Stage, ...]:
    listed = isinstance(functions, Iterable) and not isinstance(functions, str | Set)
    functions = () if functions is None else tuple(functions) if listed else (functions,)
    other, misplaced = _MISPLACED[argument]
    for function in functions:
        if not callable(function) or isinstance(function, type):
            example = "Flip()" if argument == "augment" else "Mixup(0.2)"
            raise TypeError(
                f"{argument} must list functions, or instances such as jaxdata.{example}; got "
                f"{function!r}."
            )
        if isinstance(function, misplaced):
            raise TypeError(f"{function} belongs in {other}=, not in {argument}=.")
    return tuple(map(Stage, functions))


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that is fixed when a loader's program is compiled. Arrays come apart, as tables."""

    order: Order
    augment: tuple[Stage, ...]
    normalizer: Normalizer
    transform: tuple[Stage, ...]
    num_classes: int | None

    @property
    def has_users_steps(self) -> bool:
        return not all(_is_ours(step.function) for step in (*self.augment, *self.transform))

    def prepare(self, tables: Tables, place: Place, images: jax.Array) -> jax.Array:
        """Augments and normalizes some rows, each without regard to the others."""
        for numbers, each in _passes(self.augment):
            keys = [apart(_keys, place, number) for number in numbers]
            # The last pass fuses well with normalizing; the others do not with each other.
            last = numbers[-1] == len(self.augment) - 1
            images = jax.vmap(each)(keys, images) if last else apart(jax.vmap(each), keys, images)
        return self.normalizer(tables, place, images)

    def finish(self, place: Place, batch: Batch) -> Batch:
        """Runs the transforms on the whole batch."""
        loaded = Loaded(batch["image"].shape[-3:], self.num_classes)
        for number, step in enumerate(self.transform):
            key = jax_key(key_of(Use.TRANSFORM, place.seed, place.epoch, place.step, number))[0]
            with known(loaded):
                batch = step(key, dict(batch))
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
        return batch


def _keys(place: Place, number: Any) -> jax.Array:
    return jnp.stack(key_of(Use.AUGMENT, place.seed, place.epoch, place.position, number), -1)


def _passes(steps: Sequence[Stage]) -> Iterator[tuple[list[int], Callable[..., jax.Array]]]:
    """Steps' numbers, and their `fn(keys, image)`. Neighbours that only move pixels share one."""
    for moving, run in itertools.groupby(range(len(steps)), lambda n: steps[n].moves_pixels):
        if moving:
            numbers = list(run)
            yield numbers, functools.partial(_moved, [steps[n].function for n in numbers])
        else:
            yield from (([n], functools.partial(_augmented, steps[n])) for n in run)


def _moved(steps: Sequence[Any], keys: Sequence[Any], image: jax.Array) -> jax.Array:
    moves = [step.move(jax_key(tuple(key))) for step, key in zip(steps, keys, strict=True)]
    return move_pixels(image, moves)


def _augmented(step: Stage, keys: Sequence[Any], image: jax.Array) -> jax.Array:
    result = step(jax_key(tuple(keys[0])), image)
    if getattr(result, "dtype", None) != jnp.uint8:
        raise TypeError(
            f"The augment step {step} must return a uint8 image; got "
            f"{getattr(result, 'dtype', type(result).__name__)}. Cast it, or use transform= for "
            "floats."
        )
    if result.ndim < 3 or not result.size:
        raise ValueError(
            f"The augment step {step} must return [..., H, W, C]; got the shape {result.shape}."
        )
    return result
