"""The shape of a catalog entry."""

import dataclasses
import importlib.resources
from collections.abc import Callable, Mapping

import numpy as np

from jaxdata._sources.editions import Edition


@dataclasses.dataclass(frozen=True)
class Remote:
    """A published file. Every mirror is a base URL that serves the same bytes."""

    file: str
    size: int
    sha256: str
    mirrors: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class SplitSpec:
    rows: int
    remotes: tuple[Remote, ...] = ()
    digests: tuple[str, str] | None = None  # SHA-256 of the images and of the int32 labels.
    first_labels: str | None = None  # Ten digits, which tell look-alike datasets apart.
    optional: bool = False  # `all` does without it when a source lacks it.


@dataclasses.dataclass(frozen=True)
class Classes:
    names: Mapping[str, tuple[str, ...]]  # By label field.
    derived: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # From `label`.
    codes: tuple[str, ...] = ()  # What else a class's folder may be called.


@dataclasses.dataclass(frozen=True, kw_only=True)
class DatasetSpec:
    name: str
    image_shape: tuple[int, int, int]
    splits: Mapping[str, SplitSpec]
    editions: tuple[Edition, ...]  # Best first.
    classes: Callable[[], Classes]  # A function, so that importing reads no file.
    terms: str
    citation: str
    by_hand: str = ""  # How to get files that may not be downloaded for the user.
    val_is_test: bool = False
    part_of: str | None = None  # Set for data that ships in the package: what it is cut from.
    namesakes: Mapping[str, str] = dataclasses.field(
        default_factory=dict
    )  # Path pattern → why not.


def packaged(name: str) -> str:
    """The path of a file or folder that ships with the catalog."""
    return str(importlib.resources.files(__package__) / "data" / name)
