"""Folders of shards, and the files that their writers leave beside them."""

import collections
import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jaxdata._base.errors import DataError, some
from jaxdata._discovery import tables
from jaxdata._discovery.image_index import ImageIndex
from jaxdata._discovery.parts import read_files
from jaxdata._discovery.survey import Reading, Survey
from jaxdata._files import naming, scan
from jaxdata._files.file import File
from jaxdata._files.scan import Entry
from jaxdata._formats import text, webdataset
from jaxdata._formats.base import Part
from jaxdata._roles.hints import Hints


def _folder(entry: Entry) -> str:
    return entry.name.removesuffix(entry.base)


def _beside(shard: Entry, survey: Survey) -> dict[str, File]:
    return {each.base: each.file for each in survey.entries if _folder(each) == _folder(shard)}


def read_arrow(reading: Reading, entries: Sequence[Entry], survey: Survey) -> None:
    caches = [entry for entry in entries if entry.base.startswith("cache-")]
    reading.left_out |= dict.fromkeys(caches, "is Hugging Face's cache of a `map` or `shuffle`")
    read_files(reading, [entry for entry in entries if entry not in reading.left_out], survey)


def names_of_descriptions(entries: Iterable[Entry]) -> set[str]:
    """Returns the names that the parquet files describing these files' tars would have."""
    tars = (re.fullmatch(r"(.*)\.(tar|tar\.gz|tgz)", each.name) for each in entries)
    return {f"{tar[1]}.parquet" for tar in tars if tar}


def read_parquet(reading: Reading, entries: Sequence[Entry], survey: Survey) -> None:
    described = names_of_descriptions(survey.entries)
    for entry in entries:
        if entry.name in described and not survey.contents(entry).holds_images:
            reading.left_out[entry] = "describes the shard of the same name, as img2dataset's do"
    read_files(reading, [entry for entry in entries if entry not in reading.left_out], survey)


class TfdsFolder(NamedTuple):
    """What TFDS has written beside the shards. Without that, all is empty."""

    builder: str = ""  # As `cifar10/`, or with a config as `emnist/letters`.
    lengths: Mapping[str, Sequence[int]] = {}  # Of each split's shards.
    names: Mapping[str, tuple[str, ...]] = {}  # Of classes, by key.
    files: tuple[str, ...] = ()


def describe_tfds(files: Mapping[str, File]) -> TfdsFolder:
    lists = {name.removesuffix(".labels.txt"): files[name] for name in files if ".labels." in name}
    names = {key: tuple(text.read_text(f).strip().splitlines()) for key, f in lists.items()}
    used = tuple(file.name for file in lists.values())
    if "dataset_info.json" not in files:
        return TfdsFolder(names=names, files=used)
    with text.read_json(files["dataset_info.json"]) as facts:
        lengths = {s["name"]: list(map(int, s.get("shardLengths", ()))) for s in facts["splits"]}
        builder = f"{facts['name']}/{facts.get('configName', '')}"
        return TfdsFolder(builder, lengths, names, (files["dataset_info.json"].name, *used))


def read_tfrecords(reading: Reading, entries: Sequence[Entry], survey: Survey) -> None:
    by_folder = collections.defaultdict(list)
    for entry in entries:
        if "incomplete" in entry.parts[-2:][0] or entry.base.startswith("events.out."):
            reading.left_out[entry] = "is TFDS's unfinished work, or a TensorBoard log"
        else:
            by_folder[_folder(entry)].append(entry)
    for path, shards in by_folder.items():
        own = Reading(reading.edition)
        read_files(own, shards, survey)
        with reading.noting_fault_of(*own.splits):
            folder = describe_tfds(_beside(shards[0], survey))
            wanted = reading.edition.builder
            if wanted and folder.builder and not f"{folder.builder}/".startswith(f"{wanted}/"):
                continue
            for split, parts in own.splits.items():
                with reading.noting_fault_of(split):
                    if split in reading.splits:
                        raise DataError(
                            f"{path} and another folder both hold a {split or 'train'} split, as "
                            "TFDS's versions and configs do. Pass one of them as source=."
                        )
                    reading.splits[split] = _described(parts, folder)


def _described(parts: list[Part] | DataError, folder: TfdsFolder) -> list[Part]:
    if isinstance(parts, DataError):
        raise parts
    files = tuple(part.files[0] for part in parts)
    listed = [each for split, each in folder.lengths.items() if f"-{split}.tfrecord" in files[0]]
    lengths = tuple(listed[0]) if listed else ()
    if lengths and len(lengths) != len(files):
        raise DataError(
            f"{folder.files[0]} lists {len(lengths)} shards, and next to it are {len(files)}: "
            f"{some(files)}. Use a complete copy."
        )
    return [
        dataclasses.replace(part, sidecars=folder.files, rows=rows, class_names=folder.names)
        for part, rows in zip(parts, lengths or [None] * len(parts), strict=True)
    ]


def read_webdataset(reading: Reading, entries: Sequence[Entry], survey: Survey) -> None:
    """Numbers cannot show that the last shards are missing, but timm's `_info.json` does."""
    read_files(reading, entries, survey)
    info = _beside(entries[0], survey).get("_info.json")
    if info is None:
        return
    there = {entry.base for entry in entries}
    with reading.noting_fault_of(*reading.splits):
        with text.read_json(info) as facts:
            listed = [set(each.get("filenames", ())) for each in facts["splits"].values()]
            missing = sorted(name for each in listed if each & there for name in each - there)
        if missing:
            raise DataError(f"{info.name} lists {some(missing)}, which is not there. Add it.")


def is_webdataset(tar: Entry, loose: tuple[Entry, ...]) -> bool:
    """Returns whether a tar is a WebDataset shard.

    A `.cls` beside an image shows that, but a `.json` or `.txt` may lie in any tar of images.
    """
    key, suffixes = _first_row(tar)
    if not any(map(webdataset.is_image, suffixes)) or not suffixes & {"cls", "json", "txt"}:
        return False
    is_numbered = not tar.depth and "/" not in key and _shard_number(tar) is not None
    return "cls" in suffixes or (is_numbered and _are_one_series(loose))


def _first_row(tar: Entry) -> tuple[str, set[str]]:
    try:
        return webdataset.first_row(tar.file)
    except DataError:
        return "", set()


def _shard_number(tar: Entry) -> int | None:
    match = re.search(r"\b(\d{2,}) (tar|tgz)$", naming.spaced(tar.base))
    return int(match[1]) if match else None


def _series(tar: Entry) -> list[str]:
    """Returns the words of its path, less those in which the shards of one dataset differ."""
    words = [word for folder in tar.parts[:-1] for word in naming.words(folder)]
    words += [word for word in naming.words(tar.base) if not word.isdigit()]
    return [word for word in words if word not in naming.ALL_SPLITS]


@functools.lru_cache(1)  # A thousand shards ask the same question.
def _are_one_series(loose: tuple[Entry, ...]) -> bool:
    """Returns whether a source's tars are shards, which neither their names nor a table labels."""
    tars = [each for each in loose if naming.words(each.base)[-1:] in (("tar",), ("tgz",))]
    tars = [tar for tar in tars if any(map(webdataset.is_image, _first_row(tar)[1]))]
    firsts = [tar for tar in tars if _shard_number(tar) == 0 or len(tars) == 1]
    if not firsts or any(_series(tar) != _series(firsts[0]) for tar in tars):
        return False
    return not any(_has_a_table(tar, loose) for tar in firsts)


def _has_a_table(tar: Entry, loose: Sequence[Entry]) -> bool:
    zips = [
        each for each in loose if re.search(r"(?i)(label|annotation|[ct]sv).*\.zip$", each.base)
    ]
    packing = {tar: "tar"} | dict.fromkeys(zips, "zip")
    with contextlib.ExitStack() as stack:
        try:
            members = [e for archive in packing for e in scan.unpack(archive, stack, packing.get)]
            index = ImageIndex([e for e in members if webdataset.is_image(e.base.lower())])
            candidates = tables.tables_among([*members, *loose], index)
            found = [
                table for each in candidates for table in tables.read_tables(each, index, Hints())
            ]
        except DataError:  # Reading the images with their table will say what is wrong.
            return True
    return any(table.labels for table in found)
