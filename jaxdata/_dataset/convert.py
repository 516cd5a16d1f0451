"""Converts a catalog split into the store, and judges how it compares with the official one."""

import contextlib
from collections.abc import Generator, Iterable, Iterator

from jaxdata._errors import DataError
from jaxdata._progress import progress
from jaxdata._readers.arrays import Block
from jaxdata._sources.rows import Rows, lookalike
from jaxdata._sources.select import Found
from jaxdata._sources.source import Source, describe
from jaxdata._sources.spec import DatasetSpec
from jaxdata._store.copy import Copy
from jaxdata._store.manifest import Origin
from jaxdata._store.store import Store


def counted(
    blocks: Iterable[Block], description: str, total: int | None, delay: float = 0
) -> Generator[Block, None, None]:
    with progress(description, total, " rows", delay=delay) as bar:
        for block in blocks:
            yield block
            bar.update(len(block["image"]))
        bar.total = bar.n


def convert(store: Store, source: Source, split: str, published_key: str | None = None) -> Copy:
    """Stores the split under the source's own key, or under that of the download it is."""
    spec = source.spec
    assert spec
    key, found = source.find(split)
    origin = Origin(
        found.edition.name, () if published_key else source.paths, tuple(describe(found.entries))
    )

    def blocks() -> Iterator[Block]:
        for number, block in enumerate(Rows(found)):
            if number == 0 and not published_key:
                refuse_lookalike(source, found, block)
            yield block

    rows = counted(blocks(), f"Converting {spec.name} {split}", spec.splits[split].rows)
    with contextlib.closing(rows):
        return store.add(spec.name, split, published_key or key, rows, origin, spec.classes().names)


def refuse_lookalike(source: Source, found: Found, first: Block) -> None:
    """Raises if the split's first block shows that it belongs to another catalog dataset."""
    spec = found.spec
    assert spec
    other = lookalike(spec, first["label"])
    if other is None and found.split != "test":  # KMNIST is known only by its test split.
        with contextlib.suppress(DataError, StopIteration):
            if (test := source.beside(found.split, "test")) is not None:
                other = lookalike(spec, next(iter(Rows(test)))["label"])
    if other not in (None, spec.name):
        raise DataError(
            f"{found.entries[0].file.name} belongs to {other}, not {spec.name}: the labels start "
            f"as {other}'s do. Load it as {other!r}, or point source= at {spec.name}'s files."
        )


def difference(spec: DatasetSpec, copy: Copy) -> str | None:
    """How a copy departs from all that the catalog knows of its split, if it does."""
    known, manifest = spec.splits[copy.split], copy.manifest
    if manifest.rows != known.rows:
        return f"it has {manifest.rows:,} rows, not {known.rows:,}"
    pairs = zip(("image", "label"), known.digests or (), strict=False)
    if differing := [f"{field}s" for field, sha in pairs if manifest.fields[field].sha256 != sha]:
        return f"it has as many rows, but its {' and '.join(differing)} or their order differ"
    return None
