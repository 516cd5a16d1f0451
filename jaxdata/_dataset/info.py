"""`info`: what a dataset holds, without downloading or converting."""

import dataclasses
import itertools
import os
from collections.abc import Mapping

from jaxdata._dataset.convert import refuse_lookalike
from jaxdata._dataset.finder import CatalogFinder, CreatedFinder, finder_for
from jaxdata._errors import MissingError
from jaxdata._sources import editions
from jaxdata._sources.download import offline
from jaxdata._sources.rows import Rows
from jaxdata._sources.source import Source, SourceArgument, source_paths
from jaxdata._store.copy import Copy
from jaxdata._store.store import Store


@dataclasses.dataclass(frozen=True)
class Info:
    name: str
    splits: Mapping[str, int]  # Rows, by split.
    image_shape: tuple[int, ...]
    num_classes: int | None
    class_names: tuple[str, ...] | None = dataclasses.field(repr=False)
    edition: str | None  # None if there are no files at hand.
    terms: str | None
    citation: str | None


def info(
    name: str, *, source: SourceArgument = None, data_dir: str | os.PathLike[str] | None = None
) -> Info:
    """Describes a dataset from the catalog and the store, or from the headers in `source`.

    Pickles and CSV files have no header that gives their rows, so those are read through.

    >>> info("cifar10").splits
    {'train': 50000, 'test': 10000}
    """
    finder = finder_for(name, Store(data_dir), source_paths(source), download=False)
    if isinstance(finder, CreatedFinder):
        facts = {split: _facts(copy) for split, copy in finder.created.copies.items()}
        shape = finder.copy(finder.splits[0]).manifest.fields["image"].layout.shape[1:]
        terms = citation = None
    else:
        facts = _in_source(finder) if finder.paths else _in_store(finder)
        shape, terms, citation = finder.spec.image_shape, finder.spec.terms, finder.spec.citation
    classes = finder.classes.get("label")
    return Info(
        name=finder.name,
        splits={split: rows for split, (rows, _) in facts.items()},
        image_shape=shape,
        num_classes=classes.count if classes else None,
        class_names=classes.names if classes else None,
        edition=", ".join({edition: 0 for _, edition in facts.values() if edition}) or None,
        terms=terms,
        citation=citation,
    )


def _facts(copy: Copy) -> tuple[int, str]:
    return copy.manifest.rows, copy.manifest.origin.edition


def _in_store(finder: CatalogFinder) -> dict[str, tuple[int, str]]:
    """The catalog's figures, or those of the copy that `load` would use."""
    facts = {}
    for split, known in finder.spec.splits.items():
        copies = finder.store.copies(finder.name, split)
        if (
            (known.remotes and not offline())
            or finder.spec.part_of
            or any(map(finder.official, copies))
        ):
            copies = list(filter(finder.official, copies))
        alike = len({copy.manifest.fingerprint for copy in copies}) == 1
        facts[split] = _facts(copies[0]) if alike else (known.rows, "")
    return facts


def _in_source(finder: CatalogFinder) -> dict[str, tuple[int, str]]:
    left = {split: finder.left_by(split, finder.paths) for split in finder.splits}
    facts = {split: _facts(copy) for split, copy in left.items() if copy}
    missing = []
    if not facts or all(map(os.path.exists, finder.paths)):
        with Source(finder.paths, finder.spec) as source:
            for split in finder.splits:
                try:
                    found = source.find(split)[1]
                    facts[split] = Rows(found).count(), found.edition.name
                    if found.edition is editions.IDX:  # The MNIST family shares its file names.
                        for block in itertools.islice(Rows(found), 1):
                            refuse_lookalike(source, found, block)
                except MissingError as error:
                    missing.append(error)
    if not facts:
        raise missing[0]
    return facts
