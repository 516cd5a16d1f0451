"""The text files that each go with one image, as `0.txt` does with `0.jpg`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._files.scan import Entry
from jaxdata._formats import values
from jaxdata._formats.text import read_text

TITLE = "txt"  # As in a WebDataset shard.


class Captions(NamedTuple):
    files: tuple[str, ...]  # The names of those that were read.
    texts: np.ndarray  # One for each image, or None where it has no such file.


def _stem(entry: Entry) -> str:
    return entry.name.rpartition(".")[0]


def captions_of(images: Sequence[Entry], others: Iterable[Entry]) -> Captions | None:
    """Returns what the `.txt` files beside these images say, or None if there are none."""
    by_stem = {_stem(each): each for each in others if each.name.lower().endswith(".txt")}
    if not by_stem:
        return None
    own = [by_stem.get(_stem(image)) for image in images]
    texts = [_text_in(entry) if entry else None for entry in own]
    pairs = zip(own, texts, strict=True)
    files = tuple(entry.name for entry, text in pairs if entry and text is not None)
    return Captions(files, values.objects(texts)) if files else None


def _text_in(entry: Entry) -> str | None:
    try:
        return read_text(entry.file).strip()
    except DataError:  # It is then accounted for like any other file that is not read.
        return None
