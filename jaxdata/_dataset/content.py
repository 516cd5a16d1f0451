"""What `create` is about to store: the blocks of each split, from files, arrays or datasets."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._dataset.fields import class_count
from jaxdata._dataset.findings import digests_of, shared_rows
from jaxdata._dataset.splits import in_order
from jaxdata._discovery.options import SourceOptions
from jaxdata._discovery.plan import SplitPlan
from jaxdata._discovery.user_source import UserSource
from jaxdata._formats.arrays import MULTILABEL_FIELD, Block
from jaxdata._formats.base import Report
from jaxdata._formats.cells import check_class_numbers
from jaxdata._prepare.convert import Conversion, counted
from jaxdata._prepare.numbering import Names
from jaxdata._store.created import Created
from jaxdata._store.manifest import Origin
from jaxdata._store.stored_split import StoredSplit

_MAX_FILES_LISTED = 2000  # In a manifest, which every load parses.


@dataclasses.dataclass
class Content:
    """The splits to store. Their classes are known only once every block has gone by."""

    name: str
    splits: Mapping[str, tuple[Iterable[Block], Origin]]
    names: Callable[[], Names]  # Files add their own as they are read.
    rows: Mapping[str, int | None]  # Where that is known already.
    report: Report = dataclasses.field(default_factory=Report)
    is_from_files: bool = False
    counts: dict[str, int] = dataclasses.field(default_factory=dict)  # Of classes, by field.
    # The stored splits that stay.
    kept: Mapping[str, StoredSplit] = dataclasses.field(default_factory=dict)
    _images: str = ""  # Their type and shape.
    _digests: dict[str, list[np.ndarray]] = dataclasses.field(default_factory=dict)
    _labels: set[int] = dataclasses.field(default_factory=set)

    def blocks(self, split: str) -> Iterator[Block]:
        title = f"Reading {self.name} {split}"
        for block in counted(self.splits[split][0], title, self.rows.get(split), delay=1):
            self._note(block, split)
            if len(self.splits) > 1:
                self._digests.setdefault(split, []).append(digests_of(block["image"]))
            yield block
        if "label" not in self.names() and split == list(self.splits)[-1]:
            advice = (
                "" if self.is_from_files else "Ids and quantities go in a field of another name."
            )
            check_class_numbers(self.name, self._labels, advice)

    def _note(self, block: Block, split: str) -> None:
        images = f"{block['image'].dtype} of shape {block['image'].shape[1:]}"
        layouts = [copy.manifest.fields["image"].layout for copy in self.kept.values()]
        self._images = self._images or images
        for others in (self._images, *(f"{x.dtype} of shape {x.shape[1:]}" for x in layouts)):
            if images != others:
                raise ValueError(
                    f"The split {split} has images of {images}, after others of {others}. All "
                    "images of a dataset must have one shape and type."
                )
        self._labels.update(np.unique(block.get("label", [])).tolist())
        all_names = self.names()
        for field in {"label", *all_names, *[MULTILABEL_FIELD] * self.is_from_files} & set(block):
            values = block[field]
            count = values.shape[1] if values.ndim == 2 else class_count(values)
            names = all_names.get(field, ())
            if names and count > len(names):
                raise ValueError(
                    f"The split {split} has the {field} {count - 1}, which is out of range for "
                    f"{len(names)} class names. If the labels count from 1, {self._from_one}. "
                    "If they count from 0, give class_names one name for each class."
                )
            self.counts[field] = max(self.counts.get(field, 0), count, len(names))

    @property
    def _from_one(self) -> str:
        return "pass label_base=1 (--label_base)" if self.is_from_files else "subtract 1"

    def remarks(self) -> list[str]:
        """Returns the lines that follow the summary of what was stored."""
        lines = self.report.remarks()
        if min(self._labels, default=0) == 1 and "label" not in self.names():
            lines.append(f"No row has the label 0. If the labels count from 1, {self._from_one}.")
        return lines + self._overlaps()

    def _overlaps(self) -> list[str]:
        """Returns a line for each pair of splits that have images in common."""
        digests = {split: np.concatenate(each) for split, each in self._digests.items()}
        return [
            f"{len(rows):,} of the images in {second} are also in {first}. "
            f"`jaxdata check {self.name}` lists them."
            for (first, second), rows in shared_rows(digests).items()
            if len(rows)
        ]

    @property
    def class_names(self) -> dict[str, tuple[str, ...]]:
        return {field: names for field, names in self.names().items() if field in self.counts}

    def matches(self, fingerprints: Mapping[str, str], created: Created) -> bool:
        theirs = {split: copy.manifest.fingerprint for split, copy in created.copies.items()}
        own = {split: copy.manifest.fingerprint for split, copy in self.kept.items()}
        return ({**own, **fingerprints}, self.class_names) == (theirs, created.class_names)


def from_files(
    own: UserSource, options: SourceOptions, skip_broken: bool, stack: contextlib.ExitStack
) -> Content:
    own.plan.check()
    conversion = Conversion.of_user_source(own, options)
    labelling = conversion.labelling
    plans = own.plan.splits
    order = in_order(list(plans))

    def blocks(split: str) -> Iterator[Block]:
        is_empty = True
        for block in stack.enter_context(
            contextlib.closing(conversion.blocks(split, plans[split]))
        ):
            is_empty = False
            yield block
        if split == order[-1] or is_empty:  # So that all splits' faults are told at once.
            conversion.report.check(skip_broken)
            labelling.numbering.check_renames()
        if split == order[-1] and options.class_names and labelling.label_type is None:
            raise DataError(
                "class_names was given, but no folder, table or column gives the images labels. "
                "Add those, or leave class_names out."
            )

    def names() -> Names:
        names = dict(labelling.numbering.names)
        if labelling.label_type == "multi" and "label" in names:
            names[MULTILABEL_FIELD] = names.pop("label")
        return names

    def origin(plan: SplitPlan) -> Origin:
        files = plan.on_disk if len(plan.disk_paths) <= _MAX_FILES_LISTED else ()
        return Origin(plan.title, own.source.paths, files)

    splits = {split: (blocks(split), origin(plans[split])) for split in order}
    rows = {split: plans[split].rows for split in order}
    return Content(own.spec.name, splits, names, rows, conversion.report, is_from_files=True)
