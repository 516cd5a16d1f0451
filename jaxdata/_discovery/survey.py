"""What every kind of evidence is given, and what it answers."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence

from jaxdata._base.errors import DataError
from jaxdata._catalog.spec import DatasetSpec, Edition
from jaxdata._discovery.paths import PathClassifier
from jaxdata._files.scan import Entry
from jaxdata._formats.base import Part


@dataclasses.dataclass(frozen=True)
class Survey:
    """One listing of a source, in which one dataset is sought."""

    spec: DatasetSpec
    paths: PathClassifier
    entries: Sequence[Entry]
    unknown: Sequence[Entry]  # Those of no format, among which are tables of labels.
    splits_in: Callable[[Entry], tuple[str, ...]]  # By a file's content.
    ignored: Sequence[Entry] = ()
    has_class_names: bool = False  # The user has named the classes.

    @property
    def needs_labels(self) -> bool:
        return bool(self.spec.classes) and all(each.labelled for each in self.spec.splits.values())


@dataclasses.dataclass
class Reading:
    """What one edition makes of the files in its format."""

    edition: Edition
    # By split, where None holds the files that name none. A fault matters once its split is wanted.
    splits: dict[str | None, list[Part] | DataError] = dataclasses.field(default_factory=dict)
    left_out: dict[Entry, str] = dataclasses.field(default_factory=dict)
    unexplained: dict[Entry, str] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def noting_fault_of(self, *splits: str | None) -> Iterator[None]:
        try:
            yield
        except DataError as fault:
            self.splits |= dict.fromkeys(splits, fault)
