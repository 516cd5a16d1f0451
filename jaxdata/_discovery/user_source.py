"""Plans a user's own files, so that each is in one split, is not data, or is refused."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

from jaxdata._base.errors import DataError, MissingError, some
from jaxdata._catalog import BUILT_IN, WELL_KNOWN
from jaxdata._catalog.common import CREATE_EDITIONS
from jaxdata._catalog.spec import DatasetSpec, Edition
from jaxdata._discovery import tables
from jaxdata._discovery.class_lists import is_class_list, read_class_list
from jaxdata._discovery.options import SourceOptions
from jaxdata._discovery.paths import PathClassifier, published_format, published_split
from jaxdata._discovery.plan import Plan, SplitPlan
from jaxdata._discovery.readings import describe, is_of, not_found, read_as
from jaxdata._discovery.source import Source
from jaxdata._discovery.survey import Reading, Survey
from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._formats import FORMATS
from jaxdata._formats.arrays import Table
from jaxdata._formats.base import NO_LABELS, Format, Options, Part

_MISFIT = "does not belong with the other files of its split"
_COMPARED_MEMBERS = 16  # Of an archive whose files all lie unpacked under the same names and sizes.


@dataclasses.dataclass(frozen=True)
class UserSource:
    source: Source
    spec: DatasetSpec
    plan: Plan
    class_lists: Mapping[str, tuple[str, ...]]  # From CIFAR's meta files, by label field.
    first_part: Part  # Of the split that numbers the classes, even if only another is read.


@contextlib.contextmanager
def user_source(name: str, paths: Sequence[str], options: SourceOptions) -> Iterator[UserSource]:
    stated_format = functools.partial(_stated_format, options)
    with Source(paths, stated_format, open_all=True, ignore=options.ignore) as source:
        yield _Ledger(name, source, options).close()


def _stated_format(options: SourceOptions, entry: Entry) -> Format | None:
    """`format=` goes for files that are named directly, and for the archives that it comes in."""
    format = FORMATS.get(options.format or "")
    is_meant = format and (entry.given or naming.words(entry.base)[-1:] == (format.packing,))
    if is_meant and options.format != "images" and not entry.depth:
        return format
    for spec in WELL_KNOWN.values():
        format = published_format(spec, entry)
        if format:
            return format
    return None


class _Ledger:
    def __init__(self, name: str, source: Source, options: SourceOptions) -> None:
        self._name = name
        self._source = source
        self._options = options
        self._left_out: dict[Entry, str] = {}
        self._unexplained: dict[Entry, str] = {}
        archives = list(filter(source.packing, source.loose))
        for archive in archives:
            if _is_unpacked(source.members(archive), source.loose):
                self._left_out[archive] = "is an archive whose files all lie unpacked next to it"
        self._entries = source.listing([each for each in archives if each not in self._left_out])
        self._left_out |= dict.fromkeys(source.ignored, "matches ignore=")
        self._data = [entry for entry in self._entries if not is_class_list(entry)]

    def _survey(self, editions: Sequence[Edition]) -> Survey:
        spec = DatasetSpec(name=self._name, splits={}, editions=editions)
        source = self._source
        unknown = [entry for entry in self._data if source.kind(entry) is None]
        has_names = self._options.class_names is not None
        return Survey(
            spec,
            PathClassifier(spec),
            self._entries,
            unknown,
            source.splits_in,
            source.ignored,
            has_names,
        )

    def _files_of(self, edition: Edition) -> list[Entry]:
        return [entry for entry in self._data if is_of(edition, entry, self._source)]

    def _editions(self) -> list[Edition]:
        """Returns the editions to read, with the catalog's in place of the plain ones they fit."""
        kinds = {self._source.kind(entry) for entry in self._data}
        paths = PathClassifier(DatasetSpec(name=self._name, splits={}, editions=[]))
        fitting: dict[str, Edition] = {}
        for spec in BUILT_IN.values():
            for edition in spec.editions:
                format = FORMATS[edition.format]
                if not edition.is_published or format not in kinds or format.name in fitting:
                    continue
                is_named = any(
                    spec.name in paths.datasets(entry, format)
                    or published_split(edition, entry.base)
                    for entry in self._files_of(edition)
                )
                if is_named and self._fits(spec, edition):
                    fitting[format.name] = edition
        editions = [
            *fitting.values(),
            *(e for e in CREATE_EDITIONS if e.bundled or e.format not in fitting),
        ]
        wanted = self._options.format
        if wanted:
            editions = [each for each in editions if each.format == wanted]
            editions = editions or [Edition(wanted, label_base=None)]
        return [self._options.applied_to(each) for each in editions]

    def _fits(self, spec: DatasetSpec, edition: Edition) -> bool:
        """Returns whether a catalog edition applies to these files.

        One that changes values needs images of its shape, in a layout that leaves those values
        open.
        """
        changes_values = edition.label_base or edition.zero_label or edition.transposed
        reading = read_as(edition, self._files_of(edition), self._survey([edition]))
        for parts in reversed(reading.splits.values()):  # The last is the smallest, as a rule.
            if isinstance(parts, DataError):
                continue
            files = [self._source.entries[name].file for name in parts[0].files]
            with (
                contextlib.suppress(DataError),
                FORMATS[edition.format].open(files, parts[0], Options(edition)) as table,
            ):
                is_open = table.base_in_doubt or bool(edition.transposed)
                return not changes_values or (is_open and table.has_shape(spec.image_shape))
        # If `create` has no edition of this format, only this one can name the fault.
        return all(each.format != edition.format for each in CREATE_EDITIONS)

    def _readings(self, survey: Survey) -> list[Reading]:
        files = [(edition, self._files_of(edition)) for edition in survey.spec.editions]
        if not any(own for _, own in files):  # Then a reader can say what is wrong with a file.
            files = [
                (e, list(filter(FORMATS[e.format].might_be, survey.unknown))) for e, _ in files
            ]
        readings = [(read_as(edition, own, survey), own) for edition, own in files if own]
        named = {split for reading, _ in readings for split in reading.splits if split}
        for reading, own in readings:
            self._left_out |= reading.left_out
            self._unexplained |= reading.unexplained
            if named and None in reading.splits:
                del reading.splits[None]
                reason = f"is in no split, while other files are in {some(sorted(named))}"
                self._unexplained = dict.fromkeys(own, reason) | self._unexplained
        return [reading for reading, _ in readings]

    def _splits(self, readings: Sequence[Reading]) -> dict[str, SplitPlan]:
        plans: dict[str, SplitPlan] = {}
        for reading in readings:
            for split, parts in reading.splits.items():
                if isinstance(parts, DataError):
                    raise parts
                plan = SplitPlan(reading.edition, tuple(parts), self._source.disk_paths(parts))
                if not self._exists(plan):
                    continue
                other = plans.setdefault(split or "train", plan)
                if other is not plan:
                    raise DataError(
                        f"The {split or 'train'} split could be {some(other.files, 3)} or "
                        f"{some(plan.files, 3)}. Choose with format={other.format!r} or "
                        f"{plan.format!r} (--format), or leave files out with ignore= (--ignore)."
                    )
        return dict(sorted(plans.items(), key=lambda item: item[0] != "train"))

    def _exists(self, plan: SplitPlan) -> bool:
        """Only loading a pickle or a Torch7 file shows which splits it has."""
        if plan.parts[0].split and not FORMATS[plan.format].has_split_column:
            try:
                with self._open(plan, Options(plan.edition)):
                    return True
            except MissingError:
                return False
        return True

    def _chosen(self, plans: dict[str, SplitPlan]) -> dict[str, SplitPlan]:
        """Returns the split that `split=` picks, or the only one under that name."""
        wanted = self._options.split
        if wanted is None:
            return plans
        if wanted in plans:
            return {wanted: plans[wanted]}
        (only, *others) = plans.values()
        if others or only.parts[0].split:
            raise DataError(
                f"{some(self._source.paths)} holds the splits {some(plans)}, so split={wanted!r} "
                "is none of them. Name one, or pass the files of one as source=."
            )
        return {wanted: only}

    def _explain(self, entry: Entry, plans: Mapping[str, SplitPlan]) -> None:
        """Enters a file that no split reads."""
        kind = self._source.kind(entry)
        wanted = self._options.format
        is_sought = kind and kind.name in (wanted, *(each.format for each in CREATE_EDITIONS))
        reason, could_be_data = describe(entry, self._source, _MISFIT if is_sought else "")
        is_other_format = (
            wanted and kind and kind.name != wanted and entry not in self._source.faults
        )
        if could_be_data and not is_other_format:
            self._unexplained[entry] = reason
        elif promise := self._broken_promise(entry, plans):
            self._unexplained[entry] = promise
        else:
            self._left_out[entry] = f"is not in format={wanted!r}" if is_other_format else reason

    def _broken_promise(self, entry: Entry, plans: Mapping[str, SplitPlan]) -> str | None:
        """Returns what is wrong if a file's name says splits or labels, and the plan lacks them."""
        words = naming.words(entry.base)
        is_table = tables.may_be_table(entry)
        if not (is_table or self._source.kind(entry) or words[-1:] in (("xml",), ("cls",))):
            return None
        named = naming.split_in(entry.base)
        own = [plans[split] for split in plans if naming.is_same_split(split, named or split)]
        names_splits = list(plans) == ["train"] and {"split", "splits", "partition"} & set(words)
        if is_table and self._options.split is None and (names_splits or not own):
            return (
                "is named for a split, but gives none that jaxdata can read. A table of file "
                "names with a `split` column would; without one, its rows are not held out"
            )
        is_for_labels = tables.is_named_for_labels(entry) or (named and words[-1] == "json")
        wants_labels = is_for_labels and self._options.label_column != NO_LABELS
        if wants_labels and own and not any(map(self._has_labels, own)):
            return (
                "is named for labels, but gives none that jaxdata can read. It reads them next to "
                "the pixels, or from a CSV with a column of file names"
            )
        return None

    def _has_labels(self, plan: SplitPlan) -> bool:
        if plan.format == "images" or not plan.labels_from:
            return bool(plan.labels_from)
        options = Options(plan.edition, self._options.image_shape)
        with options.decoders, self._open(plan, options) as table:
            return len(next(table.blocks, {})) > 1

    def _open(self, plan: SplitPlan, options: Options) -> contextlib.AbstractContextManager[Table]:
        files = [self._source.entries[name].file for name in plan.parts[0].files]
        return FORMATS[plan.format].open(files, plan.parts[0], options)

    def _why_not_read(self, entry: Entry) -> str:
        return self._left_out.get(entry) or describe(entry, self._source)[0]

    def close(self) -> UserSource:
        source = self._source
        survey = self._survey(self._editions())
        found = self._splits(self._readings(survey))
        if not found:
            raise not_found("a dataset", source, survey.spec, self._why_not_read)
        plans = self._chosen(found)
        read = {name for plan in plans.values() for name in plan.files}
        of_others = {name for plan in found.values() for name in plan.files}
        for entry in [*self._entries, *source.faults]:
            if entry.name in read or entry.name in of_others:
                self._unexplained.pop(entry, None)
                self._left_out.pop(entry, None)
                if entry.name not in read:
                    self._left_out[entry] = f"is not in split={self._options.split!r}"
            elif entry not in self._left_out and entry not in self._unexplained:
                self._explain(entry, found)
        left_out = {entry.name: reason for entry, reason in self._left_out.items()}
        unexplained = {entry.name: reason for entry, reason in self._unexplained.items()}
        lists = [read_class_list(entry) for entry in self._entries if is_class_list(entry)]
        return UserSource(
            source,
            dataclasses.replace(survey.spec, image_shape=self._options.image_shape),
            Plan(plans, left_out, unexplained),
            {field: names for each in lists for field, names in each.items()},
            next(iter(found.values())).parts[0],
        )


def _is_unpacked(members: Sequence[Entry], loose: Sequence[Entry]) -> bool:
    """Returns whether every file in an archive also lies loose in the source."""
    wanted = {(member.base, member.file.size) for member in members}
    twins: dict[tuple[str, int], list[Entry]] = {}
    for entry in loose:
        key = entry.base, entry.file.size
        if key in wanted:
            twins.setdefault(key, []).append(entry)
    if not members or len(twins) < len(wanted) or sum(map(len, twins.values())) < len(members):
        return False
    for member in members[:: max(1, len(members) // _COMPARED_MEMBERS)]:
        digests = (twin.file.digest() for twin in twins[member.base, member.file.size])
        if member.file.digest() not in digests:
            return False
    return True
