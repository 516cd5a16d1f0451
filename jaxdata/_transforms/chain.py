"""Runs a list of steps on one image. Step n has the key `subkey(key, n)`."""

import functools
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxdata._base.fusion import no_fuse
from jaxdata._image.backends.pixels import move_pixels
from jaxdata._transforms.draws import subkey
from jaxdata._transforms.stages import BuiltIn, Row, Stage, map_views, nested


def view_number(name: str) -> int:
    """Returns the number that a view's draws depend on.

    It comes from the name, so that adding a view changes no other.
    """
    return zlib.crc32(name.encode(errors="replace"))


def run_chain(stages: Sequence[Stage], key: jax.Array, image: Any, row: Row) -> Any:
    """Runs steps on an image, and returns an image or, after `Views`, a dict of them."""
    axes = _axes(image)
    for numbers, each in _passes(stages):
        if _axes(image) > axes:
            _refuse_one_draw([stages[number] for number in numbers])
        # The last pass fuses well with normalizing; the others do not with each other.
        run = each if numbers[-1] == len(stages) - 1 else functools.partial(no_fuse, each)
        keys = [subkey(key, number) for number in numbers]
        if isinstance(image, dict):
            image = map_views(functools.partial(_on_view, run, keys, row), image)
        else:
            image = run(keys, image, row)
    return image


def _on_view(run: Callable[..., Any], keys: Sequence[Any], row: Row, name: str, view: Any) -> Any:
    return run([subkey(key, view_number(name)) for key in keys], view, row)


def _passes(stages: Sequence[Stage]) -> Iterator[tuple[list[int], Callable[..., Any]]]:
    """Steps' numbers, and their `fn(keys, image, row)`. Neighbouring flips and shifts share one."""

    def is_fusable(number: int) -> bool:
        return stages[number].is_builtin and stages[number].function.is_fusable

    for merged, run in itertools.groupby(range(len(stages)), is_fusable):
        if merged:
            numbers = list(run)
            yield numbers, functools.partial(_moved, [stages[n] for n in numbers])
        else:
            yield from (([n], functools.partial(_checked, stages[n])) for n in run)


def _moved(stages: Sequence[Stage], keys: Sequence[Any], image: jax.Array, row: Row) -> jax.Array:
    pairs = zip(stages, keys, strict=True)
    return move_pixels(image, [stage.function.move(key, **row) for stage, key in pairs])


def _checked(stage: Stage, keys: Sequence[Any], image: jax.Array, row: Row) -> Any:
    result = stage(keys[0], image, row)
    if stage.is_builtin:
        return result
    if getattr(result, "dtype", None) != jnp.uint8:
        raise TypeError(f"The augment step {stage} must return a uint8 image; {_advice(result)}")
    if result.ndim < 3 or not result.size:
        raise ValueError(
            f"The augment step {stage} must return [..., H, W, C]; got the shape {result.shape}."
        )
    return result


def _advice(result: Any) -> str:
    if isinstance(result, tuple | list | dict):
        return (
            f"got a {type(result).__name__}. For several views use jaxdata.Views, and to change a "
            "label use transform=."
        )
    if not hasattr(result, "dtype"):
        return f"got {type(result).__name__}."
    if jnp.issubdtype(result.dtype, jnp.floating):
        return (
            f"got {result.dtype}. If it works on floats from 0 to 1, wrap it in jaxdata.OnFloats; "
            "if on levels, round it, clip it to 0..255 and cast it; for normalized images, use "
            "transform=."
        )
    return f"got {result.dtype}. Clip it to 0..255 and cast it."


def _axes(image: Any) -> int:
    return max(view.ndim for view in jax.tree.leaves(image))


def _refuse_one_draw(stages: Sequence[Stage]) -> None:
    for stage in nested(stages):
        if isinstance(stage.function, BuiltIn) and stage.function.random:
            raise ValueError(
                f"{stage} follows a step that stacks images, and it is unclear whether they are to "
                "share its draw. For one draw, write `lambda key, images: step(key, images)` in "
                "place of that step. For a draw each, use jaxdata.Views, or `lambda key, images: "
                "jax.vmap(step)(jax.random.split(key, len(images)), images)`."
            )
