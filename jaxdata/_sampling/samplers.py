"""Samplers, and how `load`'s arguments become an order."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from jaxdata._base.digests import digest_of
from jaxdata._base.errors import as_array, check_choice, check_int
from jaxdata._sampling.blocks import BlockOrder
from jaxdata._sampling.orders import (
    Arrays,
    ExplicitOrder,
    OnePassOrder,
    Order,
    PKOrder,
    RepeatOrder,
    WeightedOrder,
)
from jaxdata._sampling.tables import bin_levels, shared_length


class Weighted:
    """Draws rows with replacement, in proportion to their weights.

    Args:
        weights: One for each row of the dataset, or "balanced" to make classes equally likely.
            Probabilities are resolved to 2⁻³².
        num_samples: Draws in an epoch. By default, as many as there are rows.
    """

    def __init__(self, weights: npt.ArrayLike | str, num_samples: int | None = None) -> None:
        self.num_samples = None if num_samples is None else check_int("num_samples", num_samples, 1)
        self.weights: np.ndarray | str
        if isinstance(weights, str):
            self.weights = check_choice("weights", weights, ["balanced"])
            return
        self.weights = values = as_array(weights, np.float64).copy()
        if (
            values.ndim != 1
            or not np.isfinite(values).all()
            or (values < 0).any()
            or not values.any()
        ):
            raise ValueError(
                "weights must be one finite number per row, none negative and not all zero."
            )

    def __repr__(self) -> str:
        weights = self.weights if isinstance(self.weights, str) else digest_of([self.weights])[:16]
        return f"Weighted({weights!r}, num_samples={self.num_samples})"


@dataclasses.dataclass(frozen=True)
class PK:
    """Batches of `classes` distinct classes with `per_class` adjacent rows of each.

    Their product must be the batch size, B. An epoch of N rows has ⌈N / B⌉ batches. A class with
    too few rows repeats them.
    """

    classes: int
    per_class: int

    def __post_init__(self) -> None:
        for name in ("classes", "per_class"):
            object.__setattr__(self, name, check_int(name, getattr(self, name), 1))


class _Default(int):
    """A default that can be told from the same number passed on purpose."""


_WINDOW = _Default(64)


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Every row once an epoch, in an order that a slow store can read in long runs.

    It shuffles runs of `rows` neighbours, and then the rows within each `window` of runs. The last
    batch is filled with the epoch's last rows. Where rows lie class by class, a batch has at most
    about `window` classes, so `load` asks for it if there are more.
    """

    rows: int = 128
    window: int = _WINDOW

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", check_int("rows", self.rows, 1))
        if self.window is not _WINDOW:
            object.__setattr__(self, "window", check_int("window", self.window, 1))
        check_int("rows × window", self.rows * self.window, 1, 1 << 24)

    @property
    def has_default_window(self) -> bool:
        return isinstance(self.window, _Default)


@dataclasses.dataclass(frozen=True)
class Repeat:
    """Passes over the rows, end to end, so that no batch has filler, however few the rows are.

    Each pass has an order of its own, unless `load` is given `shuffle=False`. An epoch of N rows
    has ⌈N / B⌉ batches.
    """


Named = Weighted | PK | Blocks | Repeat
Sampler = Named | npt.ArrayLike | None

LabelsFor = Callable[[str], np.ndarray]  # Gives them, or raises in the name of what needs them.


class Schedule(NamedTuple):
    order: Order
    tables: Arrays
    description: str | None  # Of the sampler, for people and for states of version 1.


def schedule(
    rows: int, labels: LabelsFor, batch: int, sampler: Sampler, shuffle: bool, drop_remainder: bool
) -> Schedule:
    count = (sampler.num_samples if isinstance(sampler, Weighted) else None) or rows
    steps = count // batch if drop_remainder else -(-count // batch)
    if rows and isinstance(sampler, Repeat):
        return Schedule(RepeatOrder(rows, batch, -(-rows // batch), shuffle), {}, repr(sampler))
    if rows and not isinstance(sampler, Named | None):
        return _given(sampler, rows, batch)
    if not (rows and steps):
        raise ValueError(
            f"The loader would have no steps: an epoch has {count * bool(rows)} rows, with "
            f"batch_size={batch} and drop_remainder={drop_remainder}. Select more rows, or use a "
            "smaller batch."
        )
    if isinstance(sampler, Weighted):
        return Schedule(
            WeightedOrder(rows, batch, steps, count), _bins(sampler, rows, labels), repr(sampler)
        )
    if isinstance(sampler, PK):
        tables = _groups(sampler, labels("PK"), batch)
        order = PKOrder(rows, batch, steps, sampler.per_class, len(tables["sizes"]))
        return Schedule(
            order, {name: _padded(each) for name, each in tables.items()}, repr(sampler)
        )
    if isinstance(sampler, Blocks):
        return Schedule(
            BlockOrder(rows, batch, steps, sampler.rows, sampler.window), {}, repr(sampler)
        )
    return Schedule(OnePassOrder(rows, batch, steps, shuffle), {}, None)


def _padded(table: np.ndarray) -> np.ndarray:
    """To a length that many tables share, by repeating the last value."""
    return np.pad(table, (0, shared_length(len(table), 4, 1 << 16) - len(table)), "edge")


def _bins(sampler: Weighted, rows: int, labels_for: LabelsFor) -> Arrays:
    weights = sampler.weights
    if isinstance(weights, str):
        labels = labels_for("Weighted('balanced')")
        weights = np.reciprocal(np.bincount(labels)[labels], dtype=np.float64)
    if len(weights) != rows:
        raise ValueError(
            f"The sampler has {len(weights)} weights for {rows} rows. Give one for each row."
        )
    candidates = np.flatnonzero(weights)
    totals = np.cumsum(weights[candidates] / weights.max())
    edges = np.minimum(np.floor(np.append(0, totals[:-1]) / totals[-1] * 2**32), 2**32 - 1)
    return {
        "edges": bin_levels(_padded(edges.astype(np.uint32))),
        "candidates": _padded(candidates.astype(np.int32)),
    }


def _groups(sampler: PK, labels: np.ndarray, batch: int) -> Arrays:
    sizes = np.unique(labels, return_counts=True)[1]
    if (product := sampler.classes * sampler.per_class) != batch:
        raise ValueError(
            f"{sampler} makes batches of {product} rows, not {batch}. Pass batch_size={product}."
        )
    if sampler.classes > len(sizes):
        raise ValueError(
            f"{sampler} needs more classes than the {len(sizes)} that have rows. Ask for fewer."
        )
    tables = {
        "members": np.argsort(labels, kind="stable"),
        "sizes": sizes,
        "starts": np.cumsum(sizes) - sizes,
    }
    return {name: table.astype(np.int32) for name, table in tables.items()}


def _given(sampler: Any, rows: int, batch: int) -> Schedule:
    positions = as_array(sampler)
    if positions.dtype.kind not in "iu":
        raise TypeError(
            "sampler must be Weighted(...), PK(...), Blocks(...), Repeat() or an integer array "
            f"[steps, B], with short steps filled with -1; got {sampler!r:.80}."
        )
    if positions.ndim != 2 or positions.shape[1] != batch or not 0 < positions.size < 2**31:
        raise ValueError(
            f"A sampler array must have the shape [steps, {batch}], for batch_size={batch}, and at "
            f"least one step; got {positions.shape}."
        )
    if int(positions.min()) < -1 or int(positions.max()) >= rows:
        raise ValueError(
            f"The sampler's positions run from {positions.min()} to {positions.max()}, which is "
            f"out of range for {rows} rows. Use 0 to {rows - 1}, or -1 for a filler row."
        )
    flat = positions.astype(np.int32).reshape(-1)
    return Schedule(
        ExplicitOrder(rows, batch, len(positions)),
        {"positions": _padded(flat)},
        f"array {digest_of([flat])[:16]}",
    )
