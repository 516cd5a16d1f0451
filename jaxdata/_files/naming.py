"""What a file's path says about it, however it has been spelt or renamed."""

import functools
import re
from collections.abc import Sequence

VALIDATION = ("val", "valid", "validation")
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test", "t10k": "test",
          "extra": "extra", **{word: word for word in VALIDATION}}  # fmt: skip

_COPY_MARK = re.compile(r" ?\(\d+\)|[ _-]+copy( \d+)?\b|^copy of ")
_COMPRESSION = re.compile(r"\.(gz|gzip|bz2|xz)$")
_WORD = re.compile(r"t10k|idx\d|[^\W\d_]+|\d+")
_NUMBERED = re.compile(r"(?:\b(?:batch|part|shard) |\b(?=\d+ of \d))(\d+)(?: of (\d+))?")
_LAST_NUMBER = re.compile(r"\b(\d+)()(?= [a-z]+$|$)")


def plain(name: str) -> str:
    """Without letter case, a compression suffix, or the mark that a second download gets.

    >>> plain("Train-Images.idx3-ubyte (1).GZ")
    'train-images.idx3-ubyte'
    """
    return _COMPRESSION.sub("", _COPY_MARK.sub("", name.lower()))


@functools.lru_cache(4096)  # A million images share a few folders.
def words(name: str) -> tuple[str, ...]:
    """
    >>> words("t10k-images.idx3_ubyte"), words("trainImages2")
    (('t10k', 'images', 'idx3', 'ubyte'), ('train', 'images', '2'))
    """
    return tuple(
        _WORD.findall(
            plain(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=^[xXyY])(?=train|test|val)", " ", name))
        )
    )


def spaced(name: str) -> str:
    return " ".join(words(name))


@functools.cache
def phrase(name: str) -> re.Pattern[str]:
    """Finds a name in `spaced` text, with any separators. `#` stands for a number.

    >>> [bool(phrase("part_#").search(spaced(text))) for text in ("My-Part12.npz", "apart 1")]
    [True, False]
    """
    letters = (r"\d+" if each == "#" else each for each in re.findall(r"[^\W_]|#", plain(name)))
    return re.compile(rf"\b{' ?'.join(letters)}\b")


def split_in(name: str) -> str | None:
    """The split, if the words of this name hold exactly one."""
    splits = {SPLITS[word] for word in words(name) if word in SPLITS}
    return splits.pop() if len(splits) == 1 else None


def numbers_of(files: Sequence[str]) -> tuple[list[int | None], int]:
    """Each file's number, counted from 1, if it has one, and how many there should be.

    >>> numbers_of(["train_part_10.npz", "train.npz"]), numbers_of(["0.parquet", "1.parquet"])
    (([10, None], 10), ([1, 2], 2))
    >>> numbers_of(["train-00001-of-00003.parquet"]), numbers_of(["mnist_test_10.csv"])
    (([2], 3), ([None], 0))
    >>> numbers_of(["train_2022.npz", "train_2019.npz"])
    ([2, 1], 2)
    """
    texts = list(map(spaced, files))
    matches = [_NUMBERED.search(text) for text in texts]
    bare = not any(matches) and len(set(texts)) > 1 == len({_LAST_NUMBER.sub("", t) for t in texts})
    matches = [_LAST_NUMBER.search(text) for text in texts] if bare else matches
    digits = [match[1] if match else None for match in matches]
    if bare and min(dates := sorted({int(text) for text in digits if text})) >= 1000:
        return [dates.index(int(text)) + 1 if text else None for text in digits], len(dates)
    totals = [int(match[2]) for match in matches if match and match[2]]
    from_zero = any(text and (int(text) == 0 or (totals and len(text) == 5)) for text in digits)
    numbers = [None if text is None else int(text) + from_zero for text in digits]
    return numbers, max([0, *totals, *filter(None, numbers)])


def natural(name: str) -> list[str]:
    """A sort key under which "2" comes before "10"."""
    return [word.zfill(20) if word.isdigit() else word for word in words(name)]
