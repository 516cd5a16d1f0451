"""The files in which CIFAR and its imitators list their classes' names."""

import re

from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._formats import matlab, text, unpickle

_NAME = re.compile(r"^(batches )?meta( mat)?$|^batches meta txt$|label names txt$")
_FIELDS = {
    "label_names": "label",
    "fine_label_names": "label",
    "coarse_label_names": "coarse_label",
}


def is_class_list(entry: Entry) -> bool:
    likely = re.search(r"(?i)meta|names", entry.base)  # Quick, as there may be a million files.
    return bool(likely and _NAME.search(naming.spaced(entry.base)))


def read_class_list(entry: Entry) -> dict[str, tuple[str, ...]]:
    """Returns the names, by label field."""
    if entry.head().startswith(b"MATLAB"):
        with matlab.open_mat(entry.file) as table:
            lists = [column for column in table.columns if column.title in _FIELDS]
            return {_FIELDS[each.title]: tuple(map(str, each.values.ravel())) for each in lists}
    if re.match(rb"\x80|\(dp\d|\}q", entry.head()):
        content = unpickle.read_pickle(entry.file)
        keys = [key for key in _FIELDS if isinstance(content, dict) and key in content]
        return {_FIELDS[key]: unpickle.as_names(entry.name, content[key]) for key in keys}
    lines = text.read_text(entry.file).splitlines()
    field = "coarse_label" if "coarse" in naming.words(entry.base) else "label"
    return {field: tuple(line.strip() for line in lines if line.strip())}
