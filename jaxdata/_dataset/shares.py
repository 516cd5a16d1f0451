"""Which rows a percentage such as `train[:80%]` takes."""

import numpy as np
import scipy  # Its parts load when first used.

from jaxdata._store.memory_split import Split

_LEAST_DISTANCE = 0.1  # The part of the smaller side's rows that would need another class.
_DRAWS = 2000
_DEVIATIONS = 4
_LEAST_CHANCE = 1e-9


def is_class_by_class(labels: np.ndarray) -> bool:
    """Returns whether each class's rows lie together, as those from class folders do."""
    runs = 1 + int(np.count_nonzero(np.diff(labels)))
    return 1 < runs < len(labels) and runs == len(np.unique(labels))


def in_counting_order(copy: Split, rows: np.ndarray) -> np.ndarray:
    """Returns some of a split's rows in the order that percentages count them.

    That is the stored order, unless it goes class by class. Then the classes are dealt out evenly,
    so that any stretch holds its share of each.
    """
    if "label" not in copy.manifest.fields or not is_class_by_class(copy.column("label")[rows]):
        return rows
    _, starts, classes, sizes = np.unique(copy.column("label")[rows], True, True, True)
    ranks = np.arange(len(classes)) - starts[classes]
    return rows[np.argsort((ranks + 0.5) / sizes[classes], kind="stable")]


def is_lopsided(labels: np.ndarray, share: slice) -> bool:
    """Returns whether a stretch's classes are far from what chance would give it.

    Far means both unlikely and by much, so that a slight drift through a large split passes.
    """
    _, classes, totals = np.unique(labels, return_inverse=True, return_counts=True)
    inside = np.bincount(classes[share], minlength=len(totals))
    smaller = min(inside, totals - inside, key=np.sum)
    if not smaller.any():
        return False
    return (
        _starves_a_class(inside, totals)
        or _starves_a_class(totals - inside, totals)
        or _is_far(smaller, totals)
    )


def _starves_a_class(counts: np.ndarray, totals: np.ndarray) -> bool:
    is_short = 2 * counts < totals * (counts.sum() / totals.sum())
    if not is_short.any():
        return False
    chances = scipy.stats.hypergeom.cdf(
        counts[is_short], totals.sum(), totals[is_short], counts.sum()
    )
    return bool(chances.min() < _LEAST_CHANCE)


def _is_far(counts: np.ndarray, totals: np.ndarray) -> bool:
    """Compares the distance from the whole split's classes with that of random shares."""

    def distance(each: np.ndarray) -> np.ndarray:
        return np.abs(each / counts.sum() - totals / totals.sum()).sum(-1) / 2

    own = distance(counts)
    if own < _LEAST_DISTANCE:
        return False
    draws = max(50, min(_DRAWS, 2_000_000 // len(totals)))
    random = distance(
        np.random.default_rng(0).multivariate_hypergeometric(totals, counts.sum(), draws)
    )
    margin = max(_LEAST_DISTANCE, _DEVIATIONS * random.std())
    return bool(own > max(random.max(), random.mean() + margin))
