"""Classes that the images' own names give, as in `cat.0.jpg` and `Abyssinian_12.jpg`."""

import re
from collections.abc import Sequence

from jaxdata._base.errors import some
from jaxdata._base.questions import Question, choices
from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._roles.hints import NONE

FILE_NAME = "filename"  # The `label_column` that asks for them, where no table has that column.

_NUMBERED = re.compile(r"([^\W\d_]{2}[^\d]*?)[ ._(-]*\d+\)?\.\w+")
_OF_A_CAMERA = re.compile(
    r"(?i)img|dsc[fn]?|pxl|dji|gopr|images?|photo|pic(ture)?|frame|sample|screenshot|download"
)


def _class_of(image: Entry) -> str | None:
    match = _NUMBERED.fullmatch(image.base)
    is_class = match and not (_OF_A_CAMERA.fullmatch(match[1]) or naming.split_in(match[1]))
    return match[1] if match and is_class else None


def classes_in_names(images: Sequence[Entry]) -> dict[Entry, str]:
    """Returns the class of each image whose name has one."""
    return {image: name for image in images if (name := _class_of(image))}


def about_names(images: Sequence[Entry]) -> list[Question]:
    """Asks if unlabelled images' names may be classes. They may as well tell batches apart."""
    names = set(map(_class_of, images))
    if None in names or not 2 <= len(names) <= len(images) // 2:
        return []
    text = (
        f"The images' names start with {some(sorted(map(str, names)))}, and nothing else labels "
        f"them. Pass label_column={FILE_NAME!r} if those are their classes, or {NONE!r} if they "
        "are not (--label_column)."
    )
    return [Question(text, choices("label_column", FILE_NAME, NONE))]
