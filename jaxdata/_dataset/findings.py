"""`Dataset.check`: finds images that are repeated, shared by splits, labelled unlike or blank."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxdata._base.errors import printable, some
from jaxdata._dataset.rows import Rows
from jaxdata._dataset.sheet import grid
from jaxdata._prepare.convert import counted

View = tuple[Rows, tuple[str, ...] | None]  # With its class names.
_DIGEST = np.dtype("S16")
_MAX_CELLS = 96


def digests_of(images: np.ndarray) -> np.ndarray:
    """Returns 128 bits of each image's SHA-256."""
    rows = np.ascontiguousarray(images).reshape(len(images), -1).view(np.uint8)
    return np.array([hashlib.sha256(row.data).digest() for row in rows], _DIGEST)


def shared_rows(images: Mapping[str, np.ndarray]) -> dict[tuple[str, str], np.ndarray]:
    """Returns, for each pair of splits, the positions in the second whose image is in the first."""
    pairs = itertools.combinations(images, 2)
    return {(a, b): np.flatnonzero(np.isin(images[b], images[a])) for a, b in pairs}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """What `Dataset.check` has found. Each array holds positions in one split or view.

    Attributes:
        rows: How many each split has.
        duplicates: The rows that repeat an earlier image of their split.
        shared: For each pair of splits, the rows of the second whose image is also in the first.
        conflicts: The rows whose image has another label somewhere, in any of the splits.
        blank: The rows whose pixels are all of one colour.
        class_counts: For each split with labels, the rows in each class.
        absent: The splits that could not be had, and so were not checked.
    """

    rows: dict[str, int]
    duplicates: dict[str, np.ndarray]
    shared: dict[tuple[str, str], np.ndarray]
    conflicts: dict[str, np.ndarray]
    blank: dict[str, np.ndarray]
    class_counts: dict[str, np.ndarray]
    absent: Sequence[str]
    _views: Mapping[str, View]
    _images: Mapping[str, np.ndarray]  # For each row, a number that only its copies share.

    def __repr__(self) -> str:
        lines = []
        for split, count in self.rows.items():
            lines.append(f"{split}: {count:,} rows")
            found = {
                "repeat an earlier image": self.duplicates[split],
                **{f"are also in {a}": rows for (a, b), rows in self.shared.items() if b == split},
                "have another label elsewhere": self.conflicts[split],
                "are blank": self.blank[split],
            }
            for what, rows in found.items():
                lines.append(f"  {len(rows):,} {what}" + f": rows {some(rows)}" * bool(len(rows)))
            if split in self.class_counts:
                lines.append(f"  classes: {self._classes(split)}")
        lines += [f"{split}: not checked, as it is not to be had" for split in self.absent]
        return "\n".join(map(printable, lines))

    def _classes(self, split: str) -> str:
        pairs = list(zip(self._views[split][1] or (), self.class_counts[split], strict=True))
        if len(pairs) <= 100:
            return ", ".join(f"{name} {count:,}" for name, count in pairs)
        pairs.sort(key=lambda pair: pair[1])
        ends = (", ".join(f"{name} {n:,}" for name, n in part) for part in (pairs[:3], pairs[-3:]))
        return f"{len(pairs):,}, from " + " up to ".join(ends)

    def _offending(self) -> Iterator[tuple[str, int]]:
        """Yields rows, the worst first, with up to four copies of an image side by side."""
        shared = {b: rows for (_, b), rows in self.shared.items() if len(rows)}
        kinds = self.conflicts, shared, self.blank, self.duplicates
        images = (self._images[split][rows] for kind in kinds for split, rows in kind.items())
        for image in dict.fromkeys(np.concatenate(list(images)).tolist()):
            for split, own in self._images.items():
                yield from ((split, row) for row in np.flatnonzero(own == image)[:4].tolist())

    def save_picture(self, path: str | os.PathLike[str]) -> int:
        """Writes up to 96 offending rows as a PNG, if there are any, and returns how many."""
        cells = []
        for split, row in itertools.islice(self._offending(), _MAX_CELLS):
            rows, names = self._views[split]
            fields = next(rows.select(slice(row, row + 1)).blocks())
            label = f" {names[fields['label'][0]]}" if names else ""
            cells.append((fields["image"][0], f"{split} {row}{label}"))
        if cells:
            grid(cells).save(path, "PNG")
        return len(cells)


def _scan(split: str, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Returns each image's digest, and the positions of the blank ones."""
    digests = [np.empty(0, _DIGEST)]
    is_blank = [np.empty(0, bool)]
    for block in counted(rows.blocks(), f"Checking {split}", len(rows), delay=1):
        images = block["image"]
        flat = images.reshape(len(images), -1)
        channels = images.shape[-1]
        digests.append(digests_of(images))
        is_blank.append((flat[:, channels:] == flat[:, :-channels]).all(1))
    return np.concatenate(digests), np.flatnonzero(np.concatenate(is_blank))


def _conflicts(
    views: Mapping[str, View], images: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Labels are compared by their names, as two views may number the classes differently."""
    numbers: dict[tuple[str, int], int] = {}
    pairs = [np.empty((0, 2), np.int64)]
    for split, (rows, names) in views.items():
        if names:
            # A name may stand for two classes, as ImageNet's "crane" does.
            seen: dict[str, Iterator[int]] = {}
            keys = [(name, next(seen.setdefault(name, itertools.count()))) for name in names]
            labels = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
            pairs.append(np.stack([images[split], labels[rows.read("label")]], 1))
    labelled, counts = np.unique(np.unique(np.concatenate(pairs), axis=0)[:, 0], return_counts=True)
    return {
        split: np.flatnonzero(np.isin(own, labelled[counts > 1])) for split, own in images.items()
    }


def inspect_rows(views: Mapping[str, View], absent: Sequence[str]) -> Findings:
    scans = {split: _scan(split, rows) for split, (rows, _) in views.items()}
    sizes = {split: len(rows) for split, (rows, _) in views.items()}
    numbers = np.unique(np.concatenate([each for each, _ in scans.values()]), return_inverse=True)[
        1
    ]
    images = dict(zip(views, np.split(numbers, np.cumsum(list(sizes.values()))[:-1]), strict=True))
    firsts = {split: np.unique(own, return_index=True)[1] for split, own in images.items()}
    return Findings(
        rows=sizes,
        duplicates={split: np.delete(np.arange(sizes[split]), firsts[split]) for split in views},
        shared=shared_rows(images),
        conflicts=_conflicts(views, images),
        blank={split: blank for split, (_, blank) in scans.items()},
        class_counts={
            split: np.bincount(rows.read("label"), minlength=len(names))
            for split, (rows, names) in views.items()
            if names
        },
        absent=absent,
        _views=views,
        _images=images,
    )
