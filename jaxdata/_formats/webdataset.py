"""WebDataset: tars in which the files whose names agree up to their first dot are one row."""

import contextlib
import itertools
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jaxdata._base.errors import DataError, some
from jaxdata._files import limits, scan
from jaxdata._files.file import File, damaged, reading
from jaxdata._formats import cells, columns, pictures, sidecars
from jaxdata._formats.arrays import Table
from jaxdata._formats.base import NO_LABELS, Format, Options, Part
from jaxdata._formats.pictures import Encoded


class Row(NamedTuple):
    name: str  # For messages.
    files: dict[str, File]  # By ending: what follows the first dot.


def key_and_ending(name: str) -> tuple[str, str]:
    """
    >>> key_and_ending("./v1.0/cat.seg.PNG")
    ('v1.0/cat', 'seg.png')
    """
    *folders, base = scan.member_parts(name) or ("",)
    stem, _, ending = base.partition(".")
    return "/".join([*folders, stem]), ending.lower()


def suffix_of(ending: str) -> str:
    """Returns what the `webdataset` package decodes a file by: `cls` for `output.cls`."""
    return ending.rpartition(".")[2]


def is_image(ending: str) -> bool:
    return f".{suffix_of(ending)}" in (*pictures.SUFFIXES, ".npy")


def first_row(file: File) -> tuple[str, set[str]]:
    """Returns its key and its files' suffixes. It stops at a large member that is no image."""
    first = ""
    suffixes = set[str]()
    with file.open() as stream, reading(file.name), tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in itertools.islice(tar, 32):
            key, ending = key_and_ending(member.name)
            if member.size > 1 << 20 and not member.name.lower().endswith(pictures.SUFFIXES):
                break
            if member.isfile() and ending:
                first = first or key
                if key != first:
                    break
                suffixes.add(suffix_of(ending))
    return first, suffixes


class WebDataset(Format):
    name = "webdataset"
    packing = "tar"

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        name = files[0].name
        hints = options.hints
        with contextlib.ExitStack() as stack:
            rows = _rows(files[0], stack)
            # One file of each ending.
            sample = {ending: file for row in reversed(rows) for ending, file in row.files.items()}
            key = _label_key(name, sample, hints.label_column)
            is_labelled = [key is not None and _image(row, hints.image_key) for row in rows]
            texts = [_label(row, key or "") for row in itertools.compress(rows, is_labelled)]
            labels = cells.read_column(name, texts, hints.label_type)

            def images() -> Iterator[Encoded]:
                fields = ({"label": label} for label in labels.values)
                for row in rows:
                    file = _image(row, hints.image_key)
                    if file:
                        yield Encoded.of(file, **next(fields, {}))
                    else:
                        yield Encoded.absent(row.name, "has no image")

            read = {key, "json"} if key and not _with_suffix(sample, key) else {key}
            shape = pictures.shape_of(images(), options)
            yield Table(
                name,
                len(rows),
                shape,
                pictures.blocks(images(), shape, options),
                {"label": labels.class_names} if labels.class_names else {},
                unread=tuple(e for e in sample if not is_image(e) and not read & {e, suffix_of(e)}),
                label_type=labels.label_type,
            )


def _rows(shard: File, stack: contextlib.ExitStack) -> list[Row]:
    rows: list[Row] = []
    latest: dict[str, Row] = {}
    previous_key = None
    for member, file in scan.members(shard, "tar", stack):
        key, ending = key_and_ending(member)
        if not ending or key.startswith("__"):  # The package passes over `__meta__` files too.
            continue
        is_repeated = key in latest and ending in latest[key].files
        if is_repeated and key == previous_key:
            raise damaged(shard.name, f"holds {member} twice")
        if is_repeated or key not in latest:  # A key may come again, after other rows.
            latest[key] = Row(f"{shard.name}/{key}", {})
            rows.append(latest[key])
        latest[key].files[ending] = file
        previous_key = key
        limits.check(shard.name, "files", len(rows), limits.FILES)
    return rows


def _with_suffix(files: Mapping[str, File], wanted: str) -> list[str]:
    return [wanted] if wanted in files else [each for each in files if suffix_of(each) == wanted]


def _image(row: Row, chosen: str | None) -> File | None:
    endings = (
        _with_suffix(row.files, chosen.lower()) if chosen else list(filter(is_image, row.files))
    )
    endings = [each for each in endings if suffix_of(each) != "npy"] or endings
    if len(endings) > 1:
        raise DataError(
            f"{row.name} has several images in a row ({some(endings)}), as files whose names agree "
            "up to their first dot are one row. Pass one ending as image_column= (--image_column) "
            "or, if each is a row, take the dots out of their keys."
        )
    return row.files[endings[0]] if endings else None


def _json_of(files: Mapping[str, File]) -> dict[str, Any]:
    for ending in _with_suffix(files, "json"):
        with sidecars.read_json(files[ending]) as facts:
            return facts if isinstance(facts, dict) else {}
    return {}


def _label_key(name: str, sample: Mapping[str, File], chosen: str | int | None) -> str | None:
    """Returns the label file's ending, or its key in the row's JSON."""
    if chosen == NO_LABELS:
        return None
    if _with_suffix(sample, str(chosen or "cls")):
        return str(chosen or "cls")
    others = [ending for ending in sample if not is_image(ending)]
    return columns.label_titles(name, [*others, *_json_of(sample)], chosen).get("label")


def _label(row: Row, key: str) -> cells.Cell:
    endings = _with_suffix(row.files, key)
    if len(endings) > 1:
        raise columns.which_label(row.name, endings)
    value: object
    if endings:
        value = sidecars.read_text(row.files[endings[0]]).strip()
    else:
        value = _json_of(row.files).get(key)
    is_wrong = suffix_of(key) == "cls" and not columns.WHOLE_NUMBER.fullmatch(str(value))
    if value is None or value == "" or is_wrong:
        raise DataError(
            f"{row.name} has {value or 'nothing'!r:.40} for its label ({key}). Mend that row, or "
            "name another ending or JSON key with label_column= (--label_column)."
        )
    return cells.cell_of(value)
