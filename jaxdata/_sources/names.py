"""What a file's path says about it, however it has been spelt or renamed."""

import functools
import re
from collections.abc import Iterable, Sequence

VALIDATION = ("val", "valid", "validation")

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test", "t10k": "test",
           "extra": "extra", **{word: word for word in VALIDATION}}  # fmt: skip
_ROLES = {"images": "image", "image": "image", "imgs": "image", "img": "image",
          "labels": "label", "label": "label", "lbls": "label"}  # fmt: skip
_WEAK_ROLES = {"idx3": "image", "idx4": "image", "x": "image", "idx1": "label", "y": "label"}
_NOISE = {"idx", "ubyte", "npz", "npy", "mnist", "kmnist", "fashion", "data"}
_COPY_MARK = re.compile(r" ?\(\d+\)|[ _-]+copy( \d+)?\b|^copy of ")
_COMPRESSION = re.compile(r"\.(gz|gzip|bz2|xz)$")
_WORD = re.compile(r"t10k|idx\d|[^\W\d_]+|\d+")
_NUMBERED = re.compile(r"(?:\b(?:batch|part|shard) |\b(?=\d+ of \d))(\d+)(?: of (\d+))?")
_LAST_NUMBER = re.compile(r"\b(\d+)()(?= [a-z]+$|$)")

# The first match wins. A value is a dataset, or the start that a family of them shares.
_DATASETS = {
    r"fashion ?mnist|\bf ?mnist|^fashion$": "fashion_mnist",
    r"\bk ?mnist|kuzushiji": "kmnist",
    r"\bq ?mnist": "qmnist",
    r"\be ?mnist (byclass|bymerge|balanced|letters|digits|mnist)": r"emnist_\1",
    r"\be ?mnist": "emnist",
    r"\bmnist": "mnist",
    r"cifar (10|100)\b": r"cifar\1",
    r"svhn|32 x 32 mat$": "svhn",
    r"image ?net (8|16|32|64)\b": r"imagenet\1",
    r"image ?net|train data batch|^val data\b": "imagenet",
    r"cifar|data batch \d|^test batch": "cifar",
}
_FAMILIES = ("emnist", "imagenet", "cifar")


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
    return tuple(_WORD.findall(plain(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name))))


def split_word(name: str) -> str | None:
    """The split, if the name is nothing else."""
    return _SPLITS.get(name.lower())


def split_of(parts: Sequence[str]) -> str | None:
    """The split named by the last part of a path that names exactly one."""
    for part in reversed(parts):
        splits = {_SPLITS[word] for word in words(part) if word in _SPLITS}
        if len(splits) == 1:
            return splits.pop()
        if not splits and "data batch" in " ".join(words(part)):
            return "train"
    return None


def role_of(name: str) -> str | None:
    """Whether this is the "image" or the "label" file of a pair."""
    found = words(name)
    return next((roles[w] for roles in (_ROLES, _WEAK_ROLES) for w in found if w in roles), None)


def stem_of(name: str) -> str:
    """What the two files of a pair share, and other pairs do not."""
    common = (_SPLITS, _ROLES, _WEAK_ROLES, _NOISE)
    return " ".join(word for word in words(name) if not any(word in each for each in common))


def numbers_of(files: Sequence[str]) -> tuple[list[int | None], int]:
    """Each file's number, counted from 1, if it has one, and how many there should be.

    >>> numbers_of(["train_data_batch_10.npz", "train.npz"]), numbers_of(["0.parquet", "1.parquet"])
    (([10, None], 10), ([1, 2], 2))
    >>> numbers_of(["train-00001-of-00003.parquet"]), numbers_of(["mnist_test_10.csv"])
    (([2], 3), ([None], 0))
    """
    texts = [" ".join(words(name)) for name in files]
    matches = [_NUMBERED.search(text) for text in texts]
    if not any(matches) and len(set(texts)) > 1 == len({_LAST_NUMBER.sub("", t) for t in texts}):
        matches = [_LAST_NUMBER.search(text) for text in texts]
    digits = [match[1] if match else None for match in matches]
    totals = [int(match[2]) for match in matches if match and match[2]]
    from_zero = any(text and (int(text) == 0 or (totals and len(text) == 5)) for text in digits)
    numbers = [None if text is None else int(text) + from_zero for text in digits]
    return numbers, max([0, *totals, *filter(None, numbers)])


def natural(name: str) -> list[str]:
    """A sort key under which "2" comes before "10"."""
    return [word.zfill(20) if word.isdigit() else word for word in words(name)]


@functools.lru_cache(4096)
def dataset_of(parts: tuple[str, ...]) -> str | None:
    """The dataset or family that a path names. Later parts win, unless they are less exact.

    >>> dataset_of(("datasets", "FashionMNIST", "raw", "t10k-images-idx3-ubyte"))
    'fashion_mnist'
    >>> dataset_of(("Imagenet16_val_npz", "val_data.npz"))
    'imagenet16'
    """
    family = None
    for part in reversed(parts):
        text = " ".join(words(part))
        matches = (m.expand(name) for p, name in _DATASETS.items() if (m := re.search(p, text)))
        if (name := next(matches, None)) and name.startswith(family or ""):
            if name not in _FAMILIES:
                return name
            family = name
    return family


def may_be(named: str | None, dataset: str) -> bool:
    """Whether a path that names `named` can hold `dataset`."""
    return named in (None, dataset) or (named in _FAMILIES and dataset.startswith(named))


def distinct(named: Iterable[str | None]) -> list[str]:
    """The different datasets among these. A family counts only if none of its members is there."""
    found = set(filter(None, named))
    return sorted(
        name for name in found if not any(may_be(name, other) for other in found - {name})
    )
