"""What a file's path says about it, however it has been spelt or renamed."""

import functools
import re

VALIDATION = ("val", "valid", "validation")
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test", "t10k": "test",
          "extra": "extra", **{word: word for word in VALIDATION}}  # fmt: skip
# These have other meanings too, so they name a split only where none of those above does.
_RARER_SPLITS = {word: word for word in ("dev", "eval", "evaluation", "holdout", "unlabeled",
                                         "unlabelled")}  # fmt: skip
ALL_SPLITS = SPLITS | _RARER_SPLITS

_COPY_MARK = re.compile(r" ?\(\d+\)|[ _-]+copy( \d+)?\b|^copy of ")
_COMPRESSION = re.compile(r"\.(gz|gzip|bz2|xz)$")
_JOINT = re.compile(
    r"(?<=[a-z])(?=[A-Z][a-z])"  # trainImages
    r"|(?<=^[xXyY])(?=train|test|val)"
    r"|(?:(?<=^train)|(?<=^test)|(?<=^val))(?=[A-Z]$)"  # trainA
    r"|(?<=[Tt]rain)(?=val)"
)
_WORD = re.compile(r"t10k|idx\d|[^\W\d_]+|\d+")


def plain(name: str) -> str:
    """Returns a name without letter case, a compression suffix or a second download's mark.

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
    return tuple(_WORD.findall(plain(_JOINT.sub(" ", name))))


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


def split_in(name: str, rare_words: bool = True) -> str | None:
    """Returns the split, if the words of this name hold exactly one.

    >>> [split_in(name) for name in ("dev_images", "eval_test.npz", "trainval", "train_and_test")]
    ['dev', 'test', 'train', None]
    """
    splits = {SPLITS[word] for word in words(name) if word in SPLITS}
    if "train" in splits:
        splits -= set(VALIDATION)
    if rare_words and not splits:
        splits = {word for word in words(name) if word in _RARER_SPLITS}
    return splits.pop() if len(splits) == 1 else None


def is_same_split(first: str | None, second: str | None) -> bool:
    return first == second or (first in VALIDATION and second in VALIDATION)


def natural(name: str) -> list[str]:
    """Returns a sort key under which "2" comes before "10"."""
    return [word.zfill(20) if word.isdigit() else word for word in words(name)]


def is_for_training(split: str) -> bool:
    """Returns whether a split's name says that models are trained on it.

    >>> [is_for_training(name) for name in ("Training", "train_set", "trainval", "train_eval")]
    [True, True, True, False]
    """
    named = {ALL_SPLITS.get(word) for word in words(split)}
    return "train" in named and named <= {"train", "extra", *VALIDATION, None}
