"""What a file's path says about it, however it has been spelt or renamed."""

import re
from collections.abc import Sequence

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
_NUMBERED = re.compile(r"(\d+) of (\d+)|\b(?:batch|part|shard) (\d+)")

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


def words(name: str) -> list[str]:
    """
    >>> words("t10k-images.idx3_ubyte"), words("trainImages2")
    (['t10k', 'images', 'idx3', 'ubyte'], ['train', 'images', '2'])
    """
    return _WORD.findall(plain(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name)))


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


def number_of(name: str) -> tuple[int, int | None] | None:
    """A numbered file's number, counted from 1, and the total if the name gives it.

    >>> number_of("train_data_batch_10.npz"), number_of("train-00000-of-00002.parquet")
    ((10, None), (1, 2))
    """
    match = _NUMBERED.search(" ".join(words(name)))
    if match is None:
        return None
    return (int(match[3]), None) if match[3] else (int(match[1]) + 1, int(match[2]))


def natural(name: str) -> list[str]:
    """A sort key under which "2" comes before "10"."""
    return [word.zfill(20) if word.isdigit() else word for word in words(name)]


def dataset_of(parts: Sequence[str]) -> str | None:
    """The dataset or family that a path names. Later parts win, unless they are less exact.

    >>> dataset_of(["datasets", "FashionMNIST", "raw", "t10k-images-idx3-ubyte"])
    'fashion_mnist'
    >>> dataset_of(["Imagenet16_val_npz", "val_data.npz"])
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
