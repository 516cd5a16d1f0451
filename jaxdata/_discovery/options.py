"""Options for reading a user's files: the arguments that `create` and `info` share."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdata._base.errors import check_choice, check_int, suggest
from jaxdata._catalog.spec import Edition, image_shape_of, names_in_order
from jaxdata._files import limits
from jaxdata._formats import FORMATS
from jaxdata._formats.arrays import Shape
from jaxdata._store.manifest import check_split_names

_OF_THE_EDITION = (
    "label_base", "label_column", "label_type", "class_depth", "channels", "transposed", "fit",
    "upright", "background", "max_value",
)  # fmt: skip


@dataclasses.dataclass(kw_only=True)
class SourceOptions:
    """`create` describes each."""

    class_names: Sequence[str] | Mapping[str, str] | None = None
    ignore: str | Sequence[str] = ()
    format: str | None = None
    split: str | None = None
    image_column: str | None = None
    label_column: str | int | None = None
    label_type: str | None = None
    label_base: int | None = None
    class_depth: int | None = None
    shape: Sequence[int] | None = None
    channels: str | None = None
    transposed: bool | None = None
    size: int | None = None
    fit: str | None = None
    upright: bool = True
    background: str | int | Sequence[int] | None = None
    max_value: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.class_names, Mapping):
            self.class_names = {str(old): str(new) for old, new in self.class_names.items()}
        elif self.class_names is not None:
            self.class_names = names_in_order("class_names", self.class_names)
        self.ignore = (self.ignore,) if isinstance(self.ignore, str) else tuple(self.ignore or ())
        if self.format is not None:
            self.format = check_choice("format", str(self.format).lower(), FORMATS)
        if self.split is not None:
            self.split = check_split_names([self.split])[0]
        if self.size is not None and self.shape is not None:
            raise ValueError("size resizes image files, and shape describes flat rows. Pass one.")
        if self.size is not None:
            self.size = check_int("size", self.size, 1, math.isqrt(limits.ROW_BYTES // 3))
            self.fit = "crop" if self.fit is None else str(self.fit).lower()
        elif self.fit is not None:
            raise ValueError("fit says how images are resized, so it needs size=, such as 64.")
        if self.shape is not None:
            self.shape = image_shape_of("shape", self.shape)
        self.applied_to(Edition("images"))  # Checks the rest.

    @classmethod
    def of(cls, function: str, options: Mapping[str, Any]) -> "SourceOptions":
        names = [field.name for field in dataclasses.fields(cls)]
        for name in options.keys() - names:
            raise TypeError(f"{function} has no argument {name!r}.{suggest(name, names)}")
        return cls(**options)

    @property
    def image_shape(self) -> Shape | None:
        if self.size:
            return self.size, self.size, 3
        return tuple(self.shape) if self.shape else None

    def applied_to(self, edition: Edition) -> Edition:
        """Returns the edition, overruled by the options that were given."""
        options = {name: getattr(self, name) for name in _OF_THE_EDITION}
        options["image_key"] = self.image_column
        given = {name: value for name, value in options.items() if value is not None}
        if self.label_base is not None:
            given["zero_label"] = None
        return dataclasses.replace(edition, **given)
