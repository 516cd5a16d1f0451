"""Augmentations made of other augmentations."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdata._base.errors import check_int, check_number
from jaxdata._base.fusion import no_fuse
from jaxdata._base.hashing import namespace
from jaxdata._base.image_types import is_float, white_of
from jaxdata._transforms.amounts import check_amount, is_traced, shape_of
from jaxdata._transforms.chain import gathered_views, run_chain, view_number
from jaxdata._transforms.draws import COIN, draw_below, odds, subkey
from jaxdata._transforms.mixing import Mixing, as_if_mixed
from jaxdata._transforms.stages import (
    Batch,
    BuiltIn,
    Row,
    Stage,
    as_result,
    nested,
    optional,
    split_result,
    stages_of,
)

Steps = tuple[Stage, ...]


def _inner(owner: object, steps: Any) -> Steps:
    """Returns the augmentations inside a composite one. A list among them counts as its items."""
    listed = isinstance(steps, list | tuple)
    lists = [stages_of(None, each) for each in (steps if listed else [steps])]
    stages = tuple(stage for each in lists for stage in each)
    for stage in stages:
        if isinstance(stage.function, Views | Jointly):
            raise TypeError(
                f"{type(stage.function).__name__} cannot stand inside {type(owner).__name__}. List "
                "it in augment= itself."
            )
    return stages


def _followers(stages: Steps) -> list[Any]:
    for stage in stages:
        if not stage.is_builtin:
            raise TypeError(
                f"Jointly cannot tell how {stage} moves pixels. If it moves none, list it outside; "
                "if it does, change the image and the field together in transform=."
            )
    return [stage.function.for_fields() for stage in stages]


def _listed(stages: Steps) -> str:
    return ", ".join(map(repr, stages))


def _case(stages: Steps, key: jax.Array, value: Any, row: Row) -> Any:
    """Runs augmentations in order, on an image or on a batch."""
    if not isinstance(value, dict):
        return no_fuse(functools.partial(run_chain, stages), key, value, row)
    for number, stage in enumerate(stages):
        value = stage(subkey(key, number), dict(value), row)
    return value


def _one_of(step: BuiltIn, number: jax.Array, cases: list[Any]) -> Any:
    def selected(*arrays: jax.Array) -> jax.Array:
        shapes = dict.fromkeys(each.shape for each in arrays)
        if len(shapes) > 1:
            raise ValueError(
                f"{step} gives {' or '.join(map(str, shapes))}, and a batch has one shape. Change "
                "the size outside it, or to the same size in every case."
            )
        dtype = jnp.result_type(*arrays)
        return jax.lax.select_n(number, *(each.astype(dtype) for each in arrays))

    if isinstance(cases[0], dict):
        mixings = [
            each.function for each in nested(step.parts) if isinstance(each.function, Mixing)
        ]
        cases = _with_views_alike(as_if_mixed(cases, mixings))
    else:
        cases = _with_fields_alike(cases)
    return jax.tree.map(selected, *cases)


def _with_fields_alike(results: list[Any]) -> list[Any]:
    """Returns the cases' results, with zeros for the fields that only others give."""
    pairs = list(map(split_result, results))
    zeros = {name: jnp.zeros_like(value) for _, fields in pairs for name, value in fields.items()}
    if "label" in zeros and not all("label" in fields for _, fields in pairs):
        raise ValueError(
            "An augmentation that is applied only some of the time cannot replace label. Give its "
            "field another name."
        )
    return [as_result(image, zeros | fields) for image, fields in pairs]


def _with_views_alike(batches: list[Batch]) -> list[Batch]:
    """Returns the batches with their variants in one kind of dict. A user's may be a plain one."""
    images = (batch.get("image") for batch in batches)
    names = next((list(each) for each in images if isinstance(each, collections.OrderedDict)), [])
    if not names or any(set(batch["image"]) != set(names) for batch in batches):
        return batches
    return [
        batch | {"image": collections.OrderedDict((name, batch["image"][name]) for name in names)}
        for batch in batches
    ]


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Maybe(BuiltIn):
    """Applies all of the `augmentations`, in order, with probability `p`, and otherwise none.

    Among transforms, it draws once for the batch. So does `OneOf`. A field that the augmentations
    give is zero where they are not applied.
    """

    p: float
    parts: Steps = ()
    argument = None

    def __init__(self, p: float, *augmentations: Any) -> None:
        self.settle(
            p=check_amount("p, which comes first,", p, 0, 1), parts=_inner(self, augmentations)
        )
        if not self.parts:
            raise TypeError(
                "Maybe needs a probability and then augmentations: Maybe(0.2, Grayscale())."
            )

    def __repr__(self) -> str:
        return f"Maybe({self.p}, {_listed(self.parts)})"

    def for_fields(self) -> "Maybe":
        return Maybe(self.p, *_followers(self.parts))

    def __call__(self, key: jax.Array, value: Any, **row: Any) -> Any:
        changed = _case(self.parts, subkey(key, 1), value, row)
        return _one_of(self, draw_below(key, COIN)[0] < odds(self.p), [value, changed])


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class OneOf(BuiltIn):
    """Applies one of the `augmentations`, at random. A list among them is one choice.

    Their chances are in proportion to `weights`, and by default equal.
    """

    cases: tuple[Steps, ...]
    weights: tuple[Any, ...] | None = optional(None)
    argument = None

    def __init__(self, *augmentations: Any, weights: Sequence[float] | None = None) -> None:
        if len(augmentations) < 2:
            raise TypeError(
                "OneOf needs two augmentations or more, as separate arguments: OneOf(a, b)."
            )
        self.settle(
            cases=tuple(_inner(self, each) for each in augmentations),
            weights=None if weights is None else _checked_weights(weights, len(augmentations)),
        )

    def __repr__(self) -> str:
        weights = f", weights={self.weights}" if self.weights else ""
        return f"OneOf({', '.join(f'[{_listed(case)}]' for case in self.cases)}{weights})"

    @property
    def parts(self) -> Steps:
        return sum(self.cases, ())

    def for_fields(self) -> "OneOf":
        return OneOf(*map(_followers, self.cases), weights=self.weights)

    def __call__(self, key: jax.Array, value: Any, **row: Any) -> Any:
        results = [_case(case, subkey(key, n), value, row) for n, case in enumerate(self.cases, 1)]
        if self.weights is None:
            return _one_of(self, draw_below(key, len(results))[0], results)
        xp = namespace(*self.weights)
        totals = xp.cumsum(xp.array(self.weights))
        passed = draw_below(key, COIN) >= odds(totals[:-1] / totals[-1])
        return _one_of(self, passed.sum(dtype=jnp.int32), results)


def _checked_weights(weights: Any, count: int) -> tuple[Any, ...]:
    if shape_of(weights) != (count,):
        raise ValueError(
            f"weights needs one number for each of {count} augmentations; got {weights!r}."
        )
    checked = tuple(check_amount("Each weight", each, 0, 1e30) for each in weights)
    if not is_traced(checked) and not any(checked):
        raise ValueError("weights must not all be zero.")
    return checked


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Stack(BuiltIn):
    """Runs the `augmentations` `n` times, with independent draws, to give [n, H, W, C].

    A field that the augmentations give gets that axis too.
    """

    n: int
    parts: Steps = ()
    random = False

    def __init__(self, n: int, *augmentations: Any) -> None:
        self.settle(
            n=check_int("n, which comes first,", n, 1, 4096), parts=_inner(self, augmentations)
        )

    def __repr__(self) -> str:
        return f"Stack({self.n}, {_listed(self.parts)})"

    def for_fields(self) -> Any:
        raise TypeError("Stack cannot stand inside Jointly, as a field follows only one image.")

    def __call__(self, key: jax.Array, image: jax.Array, **row: Any) -> Any:
        def copy(number: jax.Array) -> Any:
            return run_chain(self.parts, subkey(key, number), image, row)

        return jax.vmap(copy)(jnp.arange(self.n, dtype=jnp.uint32))


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Views(BuiltIn):
    """Makes `batch["image"]` a dict of variants, each with its own draws.

    `views` gives each variant's name and its list of augmentations. The dict keeps their order.
    Augmentations before it are shared by the variants. Those after it draw for each.
    """

    views: tuple[tuple[str, Steps], ...]
    random = False

    def __init__(self, /, **views: Any) -> None:
        if not views:
            raise TypeError(
                "Views needs names and their augmentations: Views(weak=[…], strong=[…])."
            )
        self.settle(views=tuple((name, _inner(self, views[name])) for name in views))

    def __repr__(self) -> str:
        return f"Views({', '.join(f'{name}=[{_listed(each)}]' for name, each in self.views)})"

    @property
    def parts(self) -> Steps:
        return tuple(stage for _, stages in self.views for stage in stages)

    def __call__(self, key: jax.Array, image: jax.Array, **row: Any) -> Any:
        # JAX sorts the keys of a plain dict.
        names = [name for name, _ in self.views]
        kind = dict if names == sorted(names) else collections.OrderedDict
        results = kind(
            (name, run_chain(stages, subkey(key, view_number(name)), image, row))
            for name, stages in self.views
        )
        return gathered_views(results)


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Jointly(BuiltIn):
    """Applies built-in `augmentations` to the image, and moves per-pixel `fields` with it.

    A field, such as a segmentation, takes its nearest values, and `fill` where none lies. Colour
    augmentations and `Cutout` leave it alone. Your own functions cannot be among the augmentations.
    """

    fields: tuple[str, ...]
    fill: float
    parts: Steps = ()
    random = False

    def __init__(self, fields: str | Sequence[str], *augmentations: Any, fill: float = 0) -> None:
        names = tuple(fields) if isinstance(fields, list | tuple) else (fields,)
        if not (augmentations and all(isinstance(name, str) for name in names)):
            raise TypeError(
                "Jointly needs a field's name, then augmentations: Jointly('regions', Flip())."
            )
        fill = check_number("fill", fill, -np.inf, np.inf)
        self.settle(fields=names, parts=_inner(self, augmentations), fill=fill)
        _followers(self.parts)

    def __repr__(self) -> str:
        return f"Jointly({list(self.fields)}, {_listed(self.parts)}, fill={self.fill})"

    def __call__(self, key: jax.Array, image: jax.Array, **row: Any) -> jax.Array:
        return run_chain(self.parts, key, image, row)

    def follow(self, key: jax.Array, field: jax.Array, row: Row) -> jax.Array:
        """Returns one row's field, [H, W, ...], moved as bytes in which `fill` is made 0."""
        if not _holds(field.dtype, self.fill):
            raise ValueError(f"Jointly has fill={self.fill:g}, which a {field.dtype} cannot hold.")
        values = field.astype(jnp.uint8) if field.dtype == bool else field
        raw = values.reshape(*field.shape[:2], -1).view(jnp.uint8)
        fill = np.resize(np.array([self.fill], values.dtype).view(np.uint8), (1, 1, raw.shape[-1]))
        raw = run_chain(stages_of("augment", _followers(self.parts)), key, raw ^ fill, row) ^ fill
        return raw.view(values.dtype).astype(field.dtype).reshape(*raw.shape[:2], *field.shape[2:])


def _holds(dtype: np.dtype, value: float) -> bool:
    with np.errstate(all="ignore"):
        return dtype.kind == "f" or np.float64(value).astype(dtype) == value


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class OnFloats(BuiltIn):
    """Runs `function(key, image, **arguments)` on float32 from 0 to 1, then clips and rounds.

    An image that is stored as floats is passed on with its own values, and is not clipped.
    """

    parts: Steps = ()
    random = False  # As far as we know.

    def __init__(self, function: Callable[..., jax.Array], /, **arguments: Any) -> None:
        step = functools.partial(function, **arguments) if arguments else function
        self.settle(parts=stages_of("augment", [step]))

    def __repr__(self) -> str:
        return f"OnFloats({self.parts[0]})"

    def for_fields(self) -> Any:
        return _followers(self.parts)[0]

    def __call__(self, key: jax.Array, image: jax.Array, **row: Any) -> Any:
        white = white_of(image.dtype)
        result, fields = split_result(self.parts[0](key, image.astype(jnp.float32) / white, row))
        if not is_float(getattr(result, "dtype", object)) or result.ndim < 3:
            raise TypeError(f"{self} must return one image, [..., H, W, C], of floats from 0 to 1.")
        if not is_float(image.dtype):
            result = jnp.rint(jnp.clip(result.astype(jnp.float32), 0, 1) * white)
        return as_result(result.astype(image.dtype), fields)


def check_places(stages: Steps) -> None:
    """There is one dict of views, and no field can follow more than one image."""
    after = False
    for stage in nested(stages):
        if after and isinstance(stage.function, Views | Jointly):
            raise TypeError(f"{type(stage.function).__name__} cannot come after Views.")
        after |= isinstance(stage.function, Views)
